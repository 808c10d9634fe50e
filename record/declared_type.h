#pragma once

#include <cstdint>
#include <utility>

namespace oncesink {

// What a schema says that a value is, also where it is null. Dates, times and intervals are then
// strings in ISO 8601, and decimals are numbers.
enum class DeclaredType : uint8_t {
  kNone,  // There is no schema.
  kBool,
  kInt16,
  kInt32,
  kInt64,
  kFloat,
  kDouble,
  kDecimal,
  kText,
  kBytes,
  kUuid,
  kBits,
  kDate,
  kTime,
  kZonedTime,
  kTimestamp,  // With no zone.
  kInstant,
  kInterval,
  kJsonText,   // A string that holds a document.
  kJson,       // A document that keeps its text.
  kStructure,  // An object, or anything else that only JSON could hold.
  kArrayBit = 0x80,
};

constexpr bool IsArray(DeclaredType type) { return type >= DeclaredType::kArrayBit; }

constexpr DeclaredType ArrayOf(DeclaredType item) {
  if (item == DeclaredType::kNone || item >= DeclaredType::kStructure)
    return DeclaredType::kStructure;
  return static_cast<DeclaredType>(std::to_underlying(item) |
                                   std::to_underlying(DeclaredType::kArrayBit));
}

// Returns the type itself, if it is no array.
constexpr DeclaredType ItemOf(DeclaredType type) {
  return static_cast<DeclaredType>(std::to_underlying(type) &
                                   ~std::to_underlying(DeclaredType::kArrayBit));
}

}  // namespace oncesink
