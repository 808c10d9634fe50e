#include "sinks/opensearch/bulk_step.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "sinks/opensearch/note.h"
#include "sinks/opensearch/versions.h"

namespace oncesink::opensearch_sink {
namespace {

using planned::Mark;

// Each needs a fence, which is a change of the cluster's state.
constexpr size_t kMostIndexesPerStep = 100;
constexpr size_t kIdsPerSearch = 1000;
// By default a delete keeps older writes out for a minute.
constexpr absl::Duration kSurelyInTime = absl::Seconds(30);

}  // namespace

BulkStep::BulkStep(Session& session, const Batch& batch)
    : session_(session), batch_(batch), id_suffixes_(batch.lease.positions.size()) {}

absl::StatusOr<Operation> BulkStep::OperationFor(size_t i) {
  std::optional<std::string>& suffix = id_suffixes_[batch_.arrivals[i].slot];
  if (!suffix) {
    ASSIGN_OR_RETURN(suffix, IdSuffixOf(batch_.position_of(i)));
  }
  return OperationOf(session_.config, batch_.record(i), *suffix);
}

// A partition's time is that of its latest record so far, so a later record beats one that was
// rejected. A dead letter keeps its own time, so that it does not beat what has been written since.
std::vector<int64_t> BulkStep::TimesOfRecords(int64_t now_ms) const {
  std::vector<int64_t> of_slot;
  of_slot.reserve(batch_.lease.positions.size());
  for (const Position& position : batch_.lease.positions) of_slot.push_back(position.time_ms);
  std::vector<int64_t> times;
  for (const Arrival& arrival : batch_.arrivals.first(items_.back().record + 1)) {
    const int64_t own = arrival.record.timestamp_ms;
    // A producer's fast clock must not lift a partition's versions above those of the others.
    const bool is_sound = own >= 0 && own <= now_ms;
    int64_t& latest = of_slot[arrival.slot];
    if (batch_.replay != nullptr) {
      times.push_back(is_sound ? own : latest);
    } else {
      times.push_back(latest = std::max(latest, is_sound ? own : now_ms));
    }
  }
  return times;
}

absl::StatusOr<planned::Step::Fit> BulkStep::Add(size_t i, const Verdicts& /*verdicts*/) {
  if (batch_.record(i).is_tombstone() && !session_.config.deletes()) return Fit::kIgnored;
  // Note would otherwise make an old letter newer, to keep the times of the step together.
  if (batch_.replay != nullptr && !items_.empty() &&
      batch_.record(i).timestamp_ms / kLongestSpanMs !=
          batch_.record(items_[0].record).timestamp_ms / kLongestSpanMs)
    return Fit::kFull;
  ASSIGN_OR_RETURN(Operation operation, OperationFor(i));
  if (entrances_.size() == kMostIndexesPerStep && !entrances_.contains(operation.index))
    return Fit::kFull;
  // In a repeat, such a delete would undo or hold back the write that follows it.
  if (!deleted_.empty() && deleted_.contains({operation.index, operation.id})) return Fit::kFull;
  if (operation.action == Action::kDelete && !operation.version &&
      session_.config.mode != Action::kUpdate && !session_.config.makes_versions())
    deleted_.emplace(operation.index, operation.id);
  const Entrance* entrance = &entrances_[operation.index];
  items_.push_back({std::move(operation), i, entrance});
  return Fit::kAdded;
}

absl::Status BulkStep::Note(planned::BatchPlan& plan, planned::Notes notes) {
  const std::vector<int64_t> times = TimesOfRecords(plan.verdicts().now_ms());
  std::map<uint32_t, PartitionNote> by_slot;
  std::vector<int64_t> latest_ms(notes.size());
  for (const Item& item : items_) {
    int64_t& latest = latest_ms[batch_.arrivals[item.record].slot];
    latest = std::max(latest, times[item.record]);
  }
  for (Item& item : items_) {
    const uint32_t slot = batch_.arrivals[item.record].slot;
    const auto [entry, is_new] = by_slot.try_emplace(slot);
    PartitionNote& note = entry->second;
    if (is_new) {
      ASSIGN_OR_RETURN(note, PartitionNote::Unpack(notes[slot]));
      if (note.first_topic_id.empty()) note.first_topic_id = batch_.lease.positions[slot].topic_id;
      note.config_hash = ConfigHash(session_.config);
      note.last_time_ms = 0;
    }
    if (!session_.config.makes_versions()) continue;
    const Offset offset = batch_.record(item.record).offset;
    int64_t time_ms = std::max(times[item.record], latest_ms[slot] - kLongestSpanMs);
    if (batch_.replay == nullptr) time_ms = TimeAfter(note.last_version, time_ms, offset);
    item.operation.version = VersionAt(time_ms, offset);
    plan[item.record].digest = static_cast<uint32_t>(time_ms);
    note.last_version = std::max(note.last_version, *item.operation.version);
    note.last_time_ms = std::max(note.last_time_ms, time_ms);
  }
  for (const auto& [slot, note] : by_slot) notes[slot] = note.Pack();
  return absl::OkStatus();
}

absl::Status BulkStep::Resume(planned::BatchPlan& plan, absl::Span<const size_t> planned,
                              planned::Notes notes) {
  is_repeat_ = true;
  std::vector<PartitionNote> by_slot;
  for (const std::string& packed : notes) {
    ASSIGN_OR_RETURN(by_slot.emplace_back(), PartitionNote::Unpack(packed));
  }
  const std::string config_hash = ConfigHash(session_.config);
  for (const size_t i : planned) {
    const Arrival& arrival = batch_.arrivals[i];
    const PartitionNote& note = by_slot[arrival.slot];
    absl::StatusOr<Operation> operation = OperationFor(i);
    if (note.config_hash != config_hash || !operation.ok() || !arrival.reason.empty())
      return NeedsOperator(
          "record ", arrival.record.place(),
          " may have been written already, and would now go to another document or in another way. "
          "Keep the earlier sink keys and transform until it is delivered. Or write such records "
          "anew, which leaves any that did take effect, with: oncesink ledger replan FILE");
    if (session_.config.makes_versions())
      operation->version =
          VersionAt(TimeFromLowBits(plan[i].digest, note.last_time_ms), arrival.record.offset);
    const Entrance* entrance = &entrances_[operation->index];
    items_.push_back({*std::move(operation), i, entrance});
  }
  for (const auto& [index, entrance] : entrances_) RETURN_IF_ERROR(LeaveOutFound(index, plan));
  return session_.config.version ? LeaveOutDeleted(plan) : absl::OkStatus();
}

// A delete with no version takes the next one each time, and so could use up the next record's.
absl::Status BulkStep::LeaveOutDeleted(planned::BatchPlan& plan) {
  std::vector<const Operation*> deletes;
  for (const Item& item : items_) {
    if (item.operation.action == Action::kDelete && !item.operation.version)
      deletes.push_back(&item.operation);
  }
  const auto address = [](std::string* out, const Operation* own) {
    absl::StrAppend(out, R"({"_index":)", JsonString(own->index), R"(,"_id":)", JsonString(own->id),
                    own->routing.empty() ? "" : R"(,"routing":)" + JsonString(own->routing), "}");
  };
  for (size_t first = 0; first < deletes.size(); first += kIdsPerSearch) {
    const auto some = absl::MakeSpan(deletes).subspan(first, kIdsPerSearch);
    ASSIGN_OR_RETURN(const Value answer,
                     session_.cluster.Ask(
                         "POST", "/_mget?_source=false",
                         absl::StrCat(R"({"docs":[)", absl::StrJoin(some, ",", address), "]}")));
    for (size_t i = 0; i < some.size(); ++i) {
      if (answer.Field("docs").Item(i).Field("found").text() == "false")
        deleted_.emplace(some[i]->index, some[i]->id);
    }
  }
  std::erase_if(items_, [&](const Item& item) {
    if (!deleted_.contains({item.operation.index, item.operation.id})) return false;
    plan[item.record].mark = Mark::kDelivered;
    return true;
  });
  return absl::OkStatus();
}

// After a rollover, the new index knows nothing of the IDs in the old one.
absl::Status BulkStep::LeaveOutFound(const std::string& index, planned::BatchPlan& plan) {
  const auto is_sought = [&](const Item& item) {
    return item.operation.is_written_once && item.operation.index == index;
  };
  std::vector<std::string> ids;
  for (const Item& item : items_) {
    if (is_sought(item)) ids.push_back(JsonString(item.operation.id));
  }
  if (ids.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Place place, session_.cluster.Locate(index));
  if (place.kind == Place::Kind::kIndex || place.kind == Place::Kind::kMissing)
    return absl::OkStatus();

  session_.events.Add("lookup");
  RETURN_IF_ERROR(session_.cluster.Refresh(index));
  absl::flat_hash_set<std::string> found;
  for (size_t first = 0; first < ids.size(); first += kIdsPerSearch) {
    // An ID that the config gives may be in several of the indexes.
    ASSIGN_OR_RETURN(
        const Value answer,
        session_.cluster.Search(
            Segment(index) + "/_search",
            absl::StrCat(
                R"({"_source":false,"size":)", 10 * kIdsPerSearch, R"(,"query":{"ids":{"values":[)",
                absl::StrJoin(absl::MakeSpan(ids).subspan(first, kIdsPerSearch), ","), "]}}}")));
    for (const Value& hit : answer.Field("hits").Field("hits").children())
      found.emplace(hit.Field("_id").text());
  }
  std::erase_if(items_, [&](const Item& item) {
    if (!is_sought(item) || !found.contains(item.operation.id)) return false;
    plan[item.record].mark = Mark::kDelivered;
    return true;
  });
  return absl::OkStatus();
}

absl::StatusOr<bool> BulkStep::OpenFence(const std::string& fence) {
  fence_ = fence;
  bool is_fenced = true;
  for (auto& [name, entrance] : entrances_) {
    ASSIGN_OR_RETURN(entrance, session_.entrances.Open(fence, name));
    is_fenced &= entrance.is_fenced;
  }
  return is_fenced;
}

absl::Status BulkStep::Send(planned::BatchPlan& plan) {
  return BulkSender(session_, plan, fence_, is_repeat_).Send(items_);
}

// After a rollover, neither an ID nor a version keeps a late write out.
bool BulkStep::MayHaveRolledOver() {
  return std::ranges::any_of(entrances_, [&](const auto& named) {
    const auto& [name, entrance] = named;
    if (entrance.place.kind == Place::Kind::kIndex) return false;
    const absl::StatusOr<Place> now = session_.cluster.Locate(name);
    return !now.ok() || now->write_index != entrance.place.write_index;
  });
}

bool BulkStep::MayHaveComeLate(absl::Duration since_stored, bool is_taken_up) {
  // An update has no version to keep it out, however soon it comes.
  if (session_.config.mode == Action::kUpdate)
    return is_taken_up || since_stored > absl::Seconds(3);
  return since_stored > kSurelyInTime || (is_taken_up && MayHaveRolledOver());
}

}  // namespace oncesink::opensearch_sink
