// A cell is the bytes of one value, as a Column holds them.
#pragma once

#include <compare>
#include <cstring>
#include <string>
#include <string_view>

#include "record/formats/meaning.h"
#include "sinks/lake/layout.h"
#include "sinks/table/convert.h"

namespace oncesink::lake {

template <typename Number>
Number NumberIn(std::string_view cell) {
  Number number{};
  // A size that is known makes it one load.
  if (cell.size() >= sizeof number) {
    std::memcpy(&number, cell.data(), sizeof number);
  } else {
    cell.copy(reinterpret_cast<char*>(&number), cell.size());
  }
  return number;
}

template <typename Number>
void AppendCellOf(Number number, std::string& out) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

table::ColumnKind ColumnKindOf(const Field& field);

// Converts a value that is not null, exactly. Otherwise it is bad data, and appends nothing.
absl::Status AppendCell(const Field& leaf, const Value& sent, const table::ValueRules& rules,
                        std::string& out);
// Returns the value that AppendCell turns into this cell. It lies in the maker's arena.
absl::StatusOr<Value> ValueOfCell(const Field& leaf, std::string_view cell, ValueMaker& make);

bool IsNan(const Field& leaf, std::string_view cell);

// Calls `use` with the function that says whether one cell of this leaf is below another. Neither
// may be NaN.
template <typename Use>
auto WithOrderOf(const Field& leaf, Use use) {
  const auto as = [&]<typename Number>(Number /*zero*/) {
    // Iceberg has -0 before 0.
    return use([](std::string_view a, std::string_view b) {
      if constexpr (std::is_floating_point_v<Number>)
        return std::is_lt(std::strong_order(NumberIn<Number>(a), NumberIn<Number>(b)));
      return NumberIn<Number>(a) < NumberIn<Number>(b);
    });
  };
  using enum Field::Kind;
  if (leaf.kind >= kString || leaf.kind == kBoolean) return use(std::less<std::string_view>());
  if (leaf.kind == kFloat) return as(float{});
  if (leaf.kind == kDouble) return as(double{});
  if (leaf.kind == kDecimal) return as(Int128{});
  return leaf.width() == sizeof(int32_t) ? as(int32_t{}) : as(int64_t{});
}

inline bool IsLess(const Field& leaf, std::string_view a, std::string_view b) {
  return WithOrderOf(leaf, [&](auto is_less) { return is_less(a, b); });
}

// Returns a decimal's digits in two's complement, big-endian, in `size` bytes or else the fewest.
std::string BigEndianOfDecimal(std::string_view cell, size_t size = 0);

}  // namespace oncesink::lake
