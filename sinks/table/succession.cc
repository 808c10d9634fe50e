#include "sinks/table/succession.h"

#include "base/civil.h"
#include "record/decimal.h"
#include "sinks/table/key_finder.h"

namespace oncesink::table {
namespace {

Value VersionOf(const TableConfig& config, const Record& record, Selector::Scratch& scratch) {
  const Selector* selector = config.SelectorOf(*config.version);
  // Each item has a version of its own.
  if (config.each) return {};
  return selector != nullptr ? selector->Pick(record, scratch)
                             : FieldLike(record.value, *config.version);
}

// The column's type is not known here, so the order must hold for each that takes these values.
bool IsSurelyNoLower(const Value& later, const Value& earlier) {
  if (later.is_nullish() || later.is_container() || later.kind() != earlier.kind()) return false;
  if (later.text() == earlier.text()) return true;
  if (later.kind() != Value::Kind::kNumber && later.text() < earlier.text()) return false;
  const std::optional<Decimal> high = Decimal::Parse(later.text());
  const std::optional<Decimal> low = Decimal::Parse(earlier.text());
  if (high && low) return *high >= *low;
  const absl::StatusOr<WrittenTime> late = ParseWrittenTime(later.text());
  const absl::StatusOr<WrittenTime> early = ParseWrittenTime(earlier.text());
  return late.ok() && early.ok() && late->utc_offset_seconds == early->utc_offset_seconds &&
         std::tie(late->day, late->nanos_of_day) >= std::tie(early->day, early->nanos_of_day);
}

}  // namespace

Succession SuccessionOf(const TableConfig& config, const Record& earlier, const Record& later) {
  if (later.is_tombstone() && config.ignores_tombstones()) return Succession::kHasNoEffect;
  const auto items_of = [](const TableConfig& own, const Record& record) {
    Selector::Scratch scratch;
    return own.each->Pick(record, scratch);
  };
  if (config.each && !later.is_tombstone() && items_of(config, later).children().empty())
    return Succession::kHasNoEffect;
  // It leaves a child's rows as the earlier one has made them.
  const auto is_left = [&](const TableConfig& child) { return items_of(child, later).is_absent(); };
  if (!later.is_tombstone() && std::ranges::any_of(config.children, is_left))
    return Succession::kFollows;
  // It marks the row that the write makes, and does nothing if there is none.
  if (later.is_tombstone() && config.soft_delete) return Succession::kFollows;
  // An update does nothing to a row that is gone, and an insert nothing to one that is still there.
  if (earlier.is_tombstone() && !later.is_tombstone() && !config.ignores_tombstones() &&
      config.mode != Mode::kUpsert)
    return Succession::kFollows;
  if (!config.has_version()) return Succession::kReplaces;
  if (earlier.is_tombstone() || later.is_tombstone()) return Succession::kFollows;
  Selector::Scratch first;
  Selector::Scratch second;
  return IsSurelyNoLower(VersionOf(config, later, first), VersionOf(config, earlier, second))
             ? Succession::kReplaces
             : Succession::kFollows;
}

}  // namespace oncesink::table
