// The one list of what a position stores. Every ledger store reads and writes positions by it, so
// none can forget a field. The names, types and order are a stored format: see docs/ledger.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "idempotency/ledger/position.h"

namespace oncesink {

// A number has the first pair of functions, and text or bytes the second. A setter returns false
// for a value that is damaged.
struct PositionField {
  enum class Type { kInt32, kInt64, kText, kBytes };

  bool is_number() const { return type == Type::kInt32 || type == Type::kInt64; }

  std::string_view name;
  Type type;
  int64_t (*get_number)(const Position&) = nullptr;
  bool (*set_number)(Position&, int64_t) = nullptr;
  std::string (*get_bytes)(const Position&) = nullptr;
  bool (*set_bytes)(Position&, std::string_view) = nullptr;
};

// The partition is not among them, since it is the key that a store keeps them under.
absl::Span<const PositionField> PositionFields();

}  // namespace oncesink
