#include "sinks/clickhouse/resume.h"

#include <algorithm>
#include <map>

#include "base/hash.h"
#include "sinks/clickhouse/doubt.h"

namespace oncesink::clickhouse_sink {
namespace {

using planned::BatchPlan;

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

// Returns whether the insert is to be repeated. If not, its records have been marked.
absl::StatusOr<bool> Settle(Session& session, InsertStep& step, Insert& insert, BatchPlan& plan) {
  const Batch& batch = plan.batch();
  const std::string token = insert.note.token();
  const bool is_there = std::ranges::contains(session.config.assume_delivered, token);
  if (is_there || std::ranges::contains(session.config.assume_missing, token)) {
    session.context.log.Warning("insert ", token, " counts as ", is_there ? "delivered" : "missing",
                                ", as the config says");
    insert.MarkAll(is_there ? planned::Mark::kDelivered : planned::Mark::kOpen, plan);
    return false;
  }
  absl::Status rebuilt = Rebuild(step, batch, insert);
  if (!IsBadData(rebuilt)) RETURN_IF_ERROR(rebuilt);
  if (rebuilt.ok() && insert.note.partitions != 0)
    rebuilt = BadData("some of its partitions are now in another scope");
  if (insert.target == nullptr) return NeedsOperator(InDoubt(batch, insert, rebuilt.message()));

  const Sighting& table = insert.target->sighting;
  const Memory memory = MemoryOf(insert.note, table.reach, batch.clock.Wall());
  if (rebuilt.ok() && memory != Memory::kMaybeForgotten && !insert.target->is_planned_anew) {
    insert.is_repeat = true;
    insert.may_have_landed = memory == Memory::kRemembered;
    return true;
  }
  if (memory == Memory::kNothingLanded) {
    insert.target->is_planned_anew = true;
    insert.MarkAll(planned::Mark::kOpen, plan);
    return false;
  }
  if (!rebuilt.ok()) return NeedsOperator(InDoubt(batch, insert, rebuilt.message()));

  const std::string forgotten =
      absl::StrCat("table ", table.name.shown(), " may have forgotten its token");
  if (table.reach.table().replaces_rows() && !table.reach.has_views()) {
    session.context.log.Warning("insert ", insert.note.token(), " is sent anew, since ", forgotten,
                                "; its rows replace any that are there");
    insert.MarkAll(planned::Mark::kOpen, plan);
    return false;
  }
  const absl::Status found = LookForRows(session, insert, plan);
  if (IsBadData(found))
    return NeedsOperator(
        InDoubt(batch, insert, absl::StrCat(forgotten, ", and ", found.message())));
  RETURN_IF_ERROR(found);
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
