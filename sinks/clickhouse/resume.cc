#include "sinks/clickhouse/resume.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "base/hash.h"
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

void MarkAll(const Insert& insert, planned::Mark mark, BatchPlan& plan) {
  for (const size_t i : insert.records) plan[i].mark = mark;
}

// Returns the inserts in the order in which they were sent. One that this worker has only a part of
// has `partitions` left over.
absl::StatusOr<std::vector<Insert>> GatherInserts(const BatchPlan& plan,
                                                  absl::Span<const size_t> planned,
                                                  planned::Notes notes) {
  std::map<std::pair<std::string, uint32_t>, Insert> inserts;
  std::vector<std::map<uint32_t, Insert*>> by_slot(notes.size());
  for (size_t slot = 0; slot < notes.size(); ++slot) {
    ASSIGN_OR_RETURN(const std::vector<InsertNote> own, UnpackNotes(notes[slot]));
    for (const InsertNote& note : own) {
      Insert& insert =
          inserts.try_emplace({note.step, note.number}, Insert{.note = note}).first->second;
      --insert.note.partitions;
      by_slot[slot][note.number] = &insert;
    }
  }
  for (const size_t i : planned) {
    Insert* insert = by_slot[plan.batch().arrivals[i].slot][plan[i].digest];
    if (insert == nullptr)
      return NeedsOperator("the ledger has no note of the insert of ",
                           plan.batch().record(i).place(), "; restore it");
    insert->scope = ScopeOf(plan.batch(), i);
    insert->records.push_back(i);
  }
  std::vector<Insert> open;
  for (auto& [name, insert] : inserts) {
    if (!insert.records.empty()) open.push_back(std::move(insert));
  }
  return open;
}

// It is bad data if the records no longer make one block of the insert's table.
absl::Status Rebuild(InsertStep& step, const Batch& batch, Insert& insert) {
  for (const size_t i : insert.records) {
    const Record& record = batch.record(i);
    if (!batch.arrivals[i].reason.empty()) return BadData(batch.arrivals[i].reason);
    ASSIGN_OR_RETURN(Target * target, step.TargetOf(record));
    if (target->writer == nullptr && !IsBadData(target->problem)) return target->problem;
    if (insert.target == nullptr &&
        ShortHash(InSql(target->sighting.name)) == insert.note.name_hash)
      insert.target = target;
    if (target != insert.target) return BadData(record.place(), " would now go to another table");
    if (target->writer == nullptr) return target->problem;
    RETURN_IF_ERROR(At(record.place(), target->writer->Pick(record)));
    if (insert.block.rows > 0 && insert.block.left_out != target->writer->left_out())
      return BadData("its rows would now need several inserts, for a column's new default");
    RETURN_IF_ERROR(At(record.place(), target->writer->AppendTo(insert.block, record)));
  }
  return absl::OkStatus();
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

absl::Status InDoubt(const Batch& batch, const Insert& insert, std::string_view why) {
  std::vector<std::string> ranges;
  for (const auto& [partition, range] : RangesOf(batch, insert.records)) {
    if (ranges.size() == kMostRangesNamed) {
      ranges.emplace_back("more");
      break;
    }
    ranges.push_back(absl::StrCat(partition, ":", range.first, " to ", range.second));
  }
  return NeedsOperator(
      "an insert of ", Counted(std::ssize(insert.records), "row"), " (",
      absl::StrJoin(ranges, ", "), ") may have been stored, and cannot be repeated safely: ", why,
      ". If its rows are there, add ", insert.note.token(),
      " to sink.assume_delivered. If they are not, run: oncesink ledger replan FILE");
}

// Returns whether the insert is to be repeated. If not, its records have been marked.
absl::StatusOr<bool> Settle(Session& session, InsertStep& step, Insert& insert, BatchPlan& plan) {
  const Batch& batch = plan.batch();
  if (std::ranges::contains(session.config.assume_delivered, insert.note.token())) {
    session.context.log.Warning("insert ", insert.note.token(),
                                " counts as delivered, as sink.assume_delivered says");
    MarkAll(insert, planned::Mark::kDelivered, plan);
    return false;
  }
  absl::Status rebuilt = Rebuild(step, batch, insert);
  if (!IsBadData(rebuilt)) RETURN_IF_ERROR(rebuilt);
  if (rebuilt.ok() && insert.note.partitions != 0)
    rebuilt = BadData("some of its partitions are now in another scope");
  if (insert.target == nullptr) return InDoubt(batch, insert, rebuilt.message());

  const Sighting& table = insert.target->sighting;
  const Memory memory = MemoryOf(insert.note, table.reach, batch.clock.Wall());
  if (rebuilt.ok() && memory != Memory::kMaybeForgotten && !insert.target->is_planned_anew) {
    insert.is_repeat = true;
    insert.may_have_landed = memory == Memory::kRemembered;
    return true;
  }
  if (memory == Memory::kNothingLanded) {
    insert.target->is_planned_anew = true;
    MarkAll(insert, planned::Mark::kOpen, plan);
    return false;
  }
  if (!rebuilt.ok()) return InDoubt(batch, insert, rebuilt.message());

  const std::string forgotten =
      absl::StrCat("table ", table.name.shown(), " may have forgotten its token");
  if (table.reach.table().replaces_rows() && !table.reach.has_views()) {
    session.context.log.Warning("insert ", insert.note.token(), " is sent anew, since ", forgotten,
                                "; its rows replace any that are there");
    MarkAll(insert, planned::Mark::kOpen, plan);
    return false;
  }
  const RowFinder finder(*table.binding);
  if (const std::string obstacle = finder.Obstacle(); !obstacle.empty())
    return InDoubt(batch, insert, absl::StrCat(forgotten, ", and ", obstacle));
  const absl::Status found = finder.Find(session.server, insert, plan);
  if (IsBadData(found))
    return InDoubt(batch, insert, absl::StrCat(forgotten, ", and ", found.message()));
  RETURN_IF_ERROR(found);
  session.events.Add("lookup");
  session.context.log.Info("has looked for the rows of insert ", insert.note.token(), ", since ",
                           forgotten);
  return false;
}

}  // namespace

absl::StatusOr<std::unique_ptr<planned::Step>> ResumeInserts(Session& session, BatchPlan& plan,
                                                             absl::Span<const size_t> planned,
                                                             planned::Notes notes) {
  auto step = std::make_unique<InsertStep>(session, plan.batch(), /*may_ask=*/true);
  ASSIGN_OR_RETURN(std::vector<Insert> inserts, GatherInserts(plan, planned, notes));
  for (Insert& insert : inserts) {
    ASSIGN_OR_RETURN(const bool is_repeated, Settle(session, *step, insert, plan));
    if (is_repeated) step->Repeat(std::move(insert));
  }
  return step;
}

}  // namespace oncesink::clickhouse_sink
