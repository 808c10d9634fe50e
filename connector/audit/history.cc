#include "connector/audit/history.h"

#include <map>

#include "base/text.h"
#include "connector/source/log_places.h"

namespace oncesink::audit {
namespace {

// A retired partition has the complement of its time.
int64_t LatestTimeOf(const Position& position) {
  return position.is_retired() ? ~position.time_ms : position.time_ms;
}

int64_t LettersGone(const PartitionHistory& partition) {
  return std::max<int64_t>(partition.position.counts.rejected - partition.all_letters, 0);
}

}  // namespace

// Retention removes the start of a log. More than that is gone where the topic is compacted.
int64_t PartitionHistory::unseen() const {
  const int64_t read = position.counts.read();
  if (!is_readable) return read;
  const int64_t before = std::to_underlying(std::min(first, position.next));
  if (read == 0) return 0;
  if (read <= records + before || was_read_again()) return before;
  return std::max(std::to_underlying(position.next), read) - records;
}

bool PartitionHistory::has_other_past() const {
  return !was_read_again() && position.counts.read() > std::to_underlying(position.next);
}

bool PartitionHistory::is_read_once() const {
  if (!is_readable) return true;
  return !was_read_again() && !has_other_past() && position.counts.read() == records + unseen();
}

int64_t PartitionHistory::unseen_through_ms() const {
  if (unseen() == 0 || (is_readable && first == NextOffset{0} && !has_other_past()))
    return kNeverMs;
  return records > 0 ? first_timestamp_ms : LatestTimeOf(position);
}

absl::StatusOr<History> History::Of(const ConnectorConfig& config, const LedgerState& state,
                                    Cluster& cluster) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, WantedTopics(config, cluster));
  ASSIGN_OR_RETURN(const std::vector<Topic> topics, cluster.Describe(names));
  const std::vector<Partition> read = PartitionsOf(topics);
  ASSIGN_OR_RETURN(const Offsets earliest, cluster.OffsetsAt(read, Edge::kEarliest));
  ASSIGN_OR_RETURN(const Offsets ends, cluster.OffsetsAt(read, Edge::kEnd));
  std::map<Partition, Position> positions;
  for (const auto& [partition, next] : earliest)
    positions[partition] = {partition, TopicIdOf(partition, topics), next};
  for (const Ownership& stored : state.partitions)
    positions[stored.position.partition] = stored.position;

  History history;
  history.ttl_ms_ = absl::ToInt64Milliseconds(config.dedup.ttl);
  history.compacts_ = !config.compact_by.empty();
  std::map<Partition, uint32_t> scopes;
  for (const auto& [partition, position] : positions) {
    const ScopeKind kind = config.dedup.sharing();
    const Partition scope = {kind == ScopeKind::kConnector ? "" : partition.topic,
                             kind == ScopeKind::kPartition ? partition.index : 0};
    const bool is_readable = ends.contains(partition) && !IsRecreated(position, topics) &&
                             position.next <= ends.at(partition);
    history.partitions_.push_back({.position = position,
                                   .scope = scopes.try_emplace(scope, scopes.size()).first->second,
                                   .is_readable = is_readable,
                                   .first = is_readable ? earliest.at(partition) : position.next});
  }
  history.scopes_.resize(scopes.size());
  return history;
}

std::optional<uint32_t> History::SlotOf(const Partition& partition) const {
  const auto found = std::ranges::lower_bound(
      partitions_, partition, {},
      [](const PartitionHistory& one) -> const Partition& { return one.position.partition; });
  if (found == partitions_.end() || found->position.partition != partition) return std::nullopt;
  return found - partitions_.begin();
}

std::vector<Partition> History::names() const {
  std::vector<Partition> all;
  all.reserve(partitions_.size());
  for (const PartitionHistory& partition : partitions_) all.push_back(partition.position.partition);
  return all;
}

void History::AddLetter(const DeadLetter& letter) {
  const std::optional<uint32_t> slot = SlotOf(letter.partition);
  if (!slot) return;
  PartitionHistory& partition = partitions_[*slot];
  const bool is_of_this_log =
      letter.topic_id.empty() || letter.topic_id == partition.position.topic_id;
  if (is_of_this_log) partition.letters.push_back(letter.offset);
  // A worker may have made it since the position was read.
  if (!is_of_this_log || Before(letter.offset) < partition.position.next) ++partition.all_letters;
}

std::vector<Range> History::committed_ranges() const {
  std::vector<Range> ranges;
  ranges.reserve(partitions_.size());
  for (const PartitionHistory& partition : partitions_)
    ranges.push_back({partition.position.partition, partition.first, partition.position.next});
  return ranges;
}

void History::OnScanned() {
  for (const PartitionHistory& partition : partitions_) {
    int64_t& through_ms = scopes_[partition.scope].unseen_through_ms;
    through_ms = std::max(through_ms, partition.unseen_through_ms());
    // Compaction may have taken a record from anywhere.
    if (partition.unseen() > std::to_underlying(partition.first))
      through_ms = std::max(through_ms, LatestTimeOf(partition.position));
  }
}

void History::Settle() {
  struct Sums {
    bool agree = true;
    int64_t spent = 0;  // By the ledger, so many records were written or replaced.
    int64_t written = 0;
    int64_t proved = 0;
  };
  std::vector<Sums> sums(scopes_.size());
  for (const PartitionHistory& partition : partitions_) {
    const Counts& counts = partition.position.counts;
    Sums& sum = sums[partition.scope];
    const int64_t more_filtered = counts.filtered - partition.filtered;
    const bool may_be_more = compacts_ || partition.unseen() > 0;
    const int64_t replaced = compacts_ ? more_filtered : 0;
    // A bad record that was replaced never had a letter, so it explains none that is gone.
    const int64_t surely_rejected = std::max<int64_t>(partition.refused - replaced, 0);
    sum.agree &= partition.is_read_once() && !partition.position.has_replays() &&
                 (more_filtered == 0 || (more_filtered > 0 && may_be_more)) &&
                 (!partition.is_readable || LettersGone(partition) <= surely_rejected);
    sum.spent += counts.written + replaced;
    sum.written += partition.written;
    sum.proved += partition.proved;
  }
  for (size_t i = 0; i < scopes_.size(); ++i) {
    const Sums& sum = sums[i];
    scopes_[i].is_accounted = sum.agree && sum.spent >= sum.written;
    scopes_[i].is_exact = sum.spent == (scopes_[i].is_accounted ? sum.written : sum.proved);
  }
}

int64_t History::mended_letters() const {
  int64_t count = 0;
  for (const PartitionHistory& partition : partitions_)
    count += partition.position.replays.mended_letters();
  return count;
}

int64_t History::written_against_rules() const {
  int64_t count = 0;
  for (const PartitionHistory& partition : partitions_) {
    if (!partition.is_read_once()) continue;
    const Counts& counts = partition.position.counts;
    count += std::max<int64_t>(partition.refused - LettersGone(partition), 0) +
             std::max<int64_t>(partition.filtered - counts.filtered, 0);
  }
  return count;
}

int64_t History::Explain(const PartitionHistory& partition, std::vector<std::string>& notes) const {
  const Position& position = partition.position;
  const int64_t read = position.counts.read();
  const auto note = [&](const auto&... parts) {
    notes.push_back(absl::StrCat(position.partition, ": ", parts...));
  };
  if (!partition.is_readable) {
    if (read > 0) note("the connector no longer reads it, or it was recreated or cut back");
    return 0;
  }
  if (partition.first > NextOffset{0} && read > 0)
    note("Kafka no longer has the records before offset ", partition.first);
  if (position.has_replays()) note("dead letters wait to be replayed");
  if (partition.was_read_again())
    note("a reset took it back to offset ", position.replays.reread_from,
         ", and it is checked up to offset ", position.next);
  if (partition.has_other_past()) note("the ledger counts more records than it has ever held");
  const int64_t unread = std::max<int64_t>(partition.records - read, 0);
  if (unread > 0 && !partition.was_read_again())
    note(unread, " records were never read, as after a later start or a reset");
  const int64_t gone = partition.was_read_again() ? 0 : LettersGone(partition);
  if (gone > 0) note(Counted(gone, "dead letter"), gone == 1 ? " was" : " were", " purged");
  const int64_t surplus = partition.has_other_past() ? read - std::to_underlying(position.next) : 0;
  return unread + gone + surplus;
}

}  // namespace oncesink::audit
