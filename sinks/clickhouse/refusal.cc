#include "sinks/clickhouse/refusal.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_replace.h"
#include "re2/re2.h"
#include "sinks/clickhouse/safety.h"

namespace oncesink::clickhouse_sink {
namespace {

// A constraint, a column's expression or a JSON document has failed for a row. The codes are those
// of parsing, of ranges and conversions, of division by zero, of throwIf, and of constraints.
constexpr std::array kCodesOfBadRows = {6,   25,  26,  27,  38,  41,  69,  70,  72,  117, 131, 153,
                                        190, 321, 349, 376, 395, 407, 467, 469, 675, 676, 691};
// The server has not begun to write: the table or a column has changed, it is busy, or it denies
// us.
constexpr std::array kCodesBeforeWriting = {16, 53, 60, 81, 164, 202, 497, 516};
constexpr int kTooManyParts = 252;
constexpr int kIncorrectData = 117;
constexpr int kTooLarge = 413;

// Returns whether an earlier attempt must have met the same refusal.
bool WasRefusedAlike(const Insert& insert, const TableInfo& table) {
  const std::string_view definition = table.definition;
  const size_t end = definition.find(") ENGINE = ");
  const size_t constraints = definition.find(" CONSTRAINT ");
  return insert.note.content_hash == insert.ContentHash() &&
         (constraints > end ||
          !AsksClockOrChance(definition.substr(constraints, end - constraints)));
}

}  // namespace

Refusal RefusalOf(const Answer& answer, const Insert& insert) {
  const Target& target = *insert.target;
  Refusal refusal = {.reason = absl::StrReplaceAll(
                         answer.message, {{target.entrance.name, target.sighting.name.name}})};
  // The table keeps its rows when a view fails, and only the same token then fills just the view.
  if (answer.names_view && target.sighting.reach.has_views()) {
    absl::StrAppend(&refusal.reason, "; the table may have the rows already, so mend the view");
    return refusal;
  }
  if (answer.code == 60 && answer.message.contains(target.entrance.name) &&
      target.entrance != target.sighting.name)
    refusal.reason = absl::StrCat("the fence of table ", target.sighting.name.shown(), " is gone");

  const bool spans_partitions =
      answer.code == kTooManyParts && answer.message.contains("Too many partitions");
  const bool is_too_large = answer.code == 0 && answer.http_status == kTooLarge;
  refusal.is_for_rows =
      std::ranges::contains(kCodesOfBadRows, answer.code) || spans_partitions || is_too_large;
  if (!refusal.is_for_rows) {
    // A view's missing table gives the same codes, and so do its parts.
    const bool is_early =
        std::ranges::contains(kCodesBeforeWriting, answer.code) || answer.code == kTooManyParts;
    refusal.never_landed =
        is_early && !insert.may_have_landed && !target.sighting.reach.has_views();
    return refusal;
  }
  const TableInfo& table = target.sighting.reach.table();
  // The server stores a block's partitions one by one, and computes the keys and indexes of each
  // only then. Constraints and JSON documents come before.
  const bool is_all_or_nothing =
      answer.code == kViolatedConstraint || spans_partitions || is_too_large ||
      (answer.code == kIncorrectData && answer.message.contains("JSON")) ||
      insert.records.size() == 1 || !table.engine_clause.contains(" PARTITION BY ");
  refusal.never_landed = is_all_or_nothing && (!insert.may_have_landed ||
                                               (!is_too_large && WasRefusedAlike(insert, table)));

  static constexpr LazyRE2 kRow = {R"(^ClickHouse: Code: 469\. .*? is violated at row (\d+)\.)"};
  if (size_t row = 0;
      RE2::PartialMatch(answer.message, *kRow, &row) && row >= 1 && row <= insert.records.size())
    refusal.row = row - 1;
  if (insert.records.size() == 1) refusal.row = 0;
  return refusal;
}

}  // namespace oncesink::clickhouse_sink
