#include "sinks/lake/statistics.h"

#include "sinks/lake/cell.h"

namespace oncesink::lake {
namespace {

constexpr size_t kLongestBound = 64;

bool ContinuesCharacter(std::string_view text, size_t at) {
  return at < text.size() && (text[at] & 0xC0) == 0x80;
}

// Readers disagree on the order of UUIDs, and only text and binary may be cut.
bool HasBounds(const Field& leaf) {
  return leaf.kind != Field::Kind::kUuid && leaf.width() <= kLongestBound;
}

}  // namespace

void Statistics::Add(const Leaf& leaf, const Column& column) {
  const Field& field = *leaf.field;
  nulls_ +=
      std::ssize(column.definitions) - std::ranges::count(column.definitions, leaf.definition);
  std::optional<std::string_view> least = least_;
  std::string_view greatest = greatest_;
  // The type is looked at once, and not for each value.
  WithOrderOf(field, [&](auto is_less) {
    const bool is_float = ColumnKindOf(field) == table::ColumnKind::kFloat;
    for (CellCursor cells(field, column); cells.has_next();) {
      const std::string_view cell = cells.Next();
      if (is_float && IsNan(field, cell)) {
        ++nans_;
      } else if (!least) {
        least = greatest = cell;
      } else if (is_less(greatest, cell)) {
        greatest = cell;
      } else if (is_less(cell, *least)) {
        least = cell;
      }
    }
  });
  if (!least) return;
  // One byte more shows that there was more.
  least_ = std::string(least->substr(0, kLongestBound + 1));
  greatest_ = std::string(greatest.substr(0, kLongestBound + 1));
}

std::optional<std::string> Statistics::Lower(const Field& leaf) const {
  if (!least_ || !HasBounds(leaf)) return std::nullopt;
  size_t size = kLongestBound;
  while (leaf.kind == Field::Kind::kString && ContinuesCharacter(*least_, size)) --size;
  return least_->substr(0, size);
}

std::optional<std::string> Statistics::Upper(const Field& leaf) const {
  if (!least_ || !HasBounds(leaf)) return std::nullopt;
  if (greatest_.size() <= kLongestBound) return greatest_;
  // What is cut must end in a higher byte, and text must stay valid.
  const bool is_text = leaf.kind == Field::Kind::kString;
  for (size_t size = kLongestBound; size > 0; --size) {
    const auto last = static_cast<uint8_t>(greatest_[size - 1]);
    if (is_text ? ContinuesCharacter(greatest_, size) || last == 0x7F || last == 0xBF
                : last == 0xFF)
      continue;
    return greatest_.substr(0, size - 1) + static_cast<char>(last + 1);
  }
  return std::nullopt;
}

}  // namespace oncesink::lake
