#include "sinks/clickhouse/doubt.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "sinks/clickhouse/scan.h"

namespace oncesink::clickhouse_sink {
namespace {

using planned::BatchPlan;

constexpr size_t kMostRangesNamed = 8;

// The first and the last offset of some records, by partition.
using OffsetRanges = std::map<Partition, std::pair<Offset, Offset>>;

OffsetRanges RangesOf(const Batch& batch, absl::Span<const size_t> records) {
  OffsetRanges ranges;
  for (const size_t i : records) {
    const Record& record = batch.record(i);
    ranges.try_emplace(*record.partition, record.offset, record.offset).first->second.second =
        record.offset;
  }
  return ranges;
}

// Asks the table which of an insert's rows it holds, by the columns that have their place in Kafka.
class RowFinder {
 public:
  explicit RowFinder(const Binding& binding)
      : binding_(binding),
        topic_(binding.ColumnOf(Selector::Root::kTopic)),
        partition_(binding.ColumnOf(Selector::Root::kPartition)),
        offset_(binding.ColumnOf(Selector::Root::kOffset)) {}

  // Returns why it cannot, if so.
  std::string Obstacle() const {
    const TableInfo& table = binding_.table();
    if (binding_.reach.has_views()) return "its views cannot be asked for their rows";
    if (table.is_replicated()) return "a replica may not have all rows yet";
    if (!table.keeps_each_row()) return "its engine combines rows";
    if (!partition_ || !offset_) return "sink.columns stores no partition and offset to look for";
    return "";
  }

  // Marks those that are there as delivered, and opens the others. It is bad data if the table has
  // another row in a record's place, which may be that record after a change.
  absl::Status Find(Server& server, const Insert& insert, BatchPlan& plan) const {
    struct Sought {
      size_t record;
      std::vector<Effect::Cell> cells;
      bool is_found = false;
      bool has_rival = false;
    };
    std::multimap<std::string, Sought> sought;
    for (const size_t i : insert.records) {
      Sought row = {i};
      RETURN_IF_ERROR(insert.target->writer->Pick(plan.batch().record(i)));
      RETURN_IF_ERROR(insert.target->writer->Hash(row.cells));
      sought.emplace(PlaceIn(row.cells), std::move(row));
    }
    const auto visit = [&](FoundRow& found) {
      const std::vector<Effect::Cell>& cells = found.cells;
      const auto as_pair = [](const Effect::Cell& cell) {
        return std::pair(cell.column, cell.hash);
      };
      for (auto [it, end] = sought.equal_range(PlaceIn(cells)); it != end; ++it) {
        Sought& row = it->second;
        const bool is_same = std::ranges::includes(cells, row.cells, {}, as_pair, as_pair);
        (is_same ? row.is_found : row.has_rival) = true;
      }
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(ScanRows(server, binding_, "''", Condition(plan.batch(), insert), visit));
    for (const auto& [place, row] : sought) {
      if (row.has_rival && !row.is_found)
        return BadData("the table has another row in the place of ",
                       plan.batch().record(row.record).place());
    }
    for (const auto& [place, row] : sought)
      plan[row.record].mark = row.is_found ? planned::Mark::kDelivered : planned::Mark::kOpen;
    return absl::OkStatus();
  }

 private:
  std::string PlaceIn(absl::Span<const Effect::Cell> cells) const {
    std::string place;
    for (const Effect::Cell& cell : cells) {
      if (cell.column == topic_ || cell.column == partition_ || cell.column == offset_)
        AppendBigEndian(cell.hash, place);
    }
    return place;
  }

  std::string AsNumber(size_t column) const {
    const std::string name = QuoteName(binding_.table().columns[column].name);
    const bool is_text = binding_.columns[column].type.column_kind() == table::ColumnKind::kText;
    return is_text ? absl::StrCat("toInt64OrNull(toString(", name, "))") : name;
  }

  std::string Condition(const Batch& batch, const Insert& insert) const {
    std::vector<std::string> ranges;
    for (const auto& [partition, range] : RangesOf(batch, insert.records))
      ranges.push_back(absl::StrCat("(", AsNumber(*partition_), " = ", partition.index, " AND ",
                                    AsNumber(*offset_), " BETWEEN ", range.first, " AND ",
                                    range.second, ")"));
    return "WHERE " + absl::StrJoin(ranges, " OR ");
  }

  const Binding& binding_;
  const std::optional<size_t> topic_;
  const std::optional<size_t> partition_;
  const std::optional<size_t> offset_;
};

}  // namespace

absl::Status LookForRows(Session& session, const Insert& insert, BatchPlan& plan) {
  const RowFinder finder(*insert.target->sighting.binding);
  if (const std::string obstacle = finder.Obstacle(); !obstacle.empty()) return BadData(obstacle);
  RETURN_IF_ERROR(finder.Find(session.server, insert, plan));
  session.events.Add("lookup");
  session.context.log.Info("has looked for the rows of insert ", insert.note.token(),
                           ", whose token could not be relied on");
  return absl::OkStatus();
}

std::string InDoubt(const Batch& batch, const Insert& insert, std::string_view why) {
  std::vector<std::string> ranges;
  for (const auto& [partition, range] : RangesOf(batch, insert.records)) {
    if (ranges.size() == kMostRangesNamed) {
      ranges.emplace_back("more");
      break;
    }
    ranges.push_back(absl::StrCat(partition, ":", range.first, " to ", range.second));
  }
  return absl::StrCat(
      "insert ", insert.note.token(), " of ", Counted(std::ssize(insert.records), "row"), " (",
      absl::StrJoin(ranges, ", "),
      ") may have been stored. If all its rows are there, add that token to sink.assume_delivered, "
      "and if none is, to sink.assume_missing. It is in doubt because ",
      why);
}

}  // namespace oncesink::clickhouse_sink
