#include "connector/task/committer.h"

#include <algorithm>
#include <set>

#include "absl/log/check.h"
#include "base/bytes.h"
#include "base/hash.h"
#include "connector/source/log_places.h"

namespace oncesink {
namespace {

constexpr absl::Duration kRejectReportInterval = absl::Seconds(10);
constexpr absl::Duration kExpiryReportInterval = absl::Minutes(5);

bool HasGoneBack(const Lease& before, const Lease& now) {
  return std::ranges::any_of(before.positions, [&](const Position& old) {
    const Position* same = now.Find(old.partition);
    return same != nullptr && (same->next < old.next || same->topic_id != old.topic_id ||
                               (old.is_retired() && !same->is_retired()));
  });
}

}  // namespace

Committer::Committer(const ConnectorConfig& config, TaskIdentity identity, Cluster& cluster,
                     Sink& sink, ErrorTopic* error_topic, SchemaSource* schemas, const Clock& clock,
                     Windows& windows)
    : config_(config),
      identity_(std::move(identity)),
      cluster_(cluster),
      sink_(sink),
      clock_(clock),
      log_(config.name),
      windows_(windows),
      copier_(error_topic, sink.ledger()),
      replayer_(config, sink.ledger(), schemas, clock) {}

std::string Committer::Unique() { return absl::StrCat(identity_.seed, "/", uniques_made_++); }

// The top bits are clear, which leaves room for a batch to add its slots.
ChunkId Committer::NewChunkId() {
  return ChunkId{static_cast<int64_t>(LoadBigEndian<uint64_t>(StableHash(Unique()).data()) >> 2)};
}

size_t Committer::SlotOf(const Partition& partition) const {
  const Position* found = lease_.Find(partition);
  CHECK(found != nullptr);
  return found - lease_.positions.data();
}

absl::Status Committer::Claim(const Holding& holding, bool renew) {
  RETURN_IF_ERROR(CheckSinkOnce(holding));
  const ScopeKind kind = config_.dedup.sharing();
  ASSIGN_OR_RETURN(std::optional<LedgerState> state, ReadScopes(holding));
  const Holding whole = WithUnread(holding, kind, state);
  ASSIGN_OR_RETURN(ClaimRequest request, MakeRequest(whole, state));
  request.only_if_owner = renew;
  ASSIGN_OR_RETURN(Lease lease, sink_.ledger().Claim(request));
  if (kind != ScopeKind::kPartition) {
    // A claim that came just before ours may have added a partition. A later one has fenced us.
    ASSIGN_OR_RETURN(state, ReadScopes(holding));
    if (WithUnread(holding, kind, state) != whole)
      return Unavailable("another worker has just added a partition to the ledger");
  }
  RETURN_IF_ERROR(Accept(std::move(lease), whole));
  copier_.OnClaim(lease_);
  replayer_.Reset();
  return windows_.Adopt(whole, Windows::Role::kOwner);
}

absl::StatusOr<std::optional<LedgerState>> Committer::ReadScopes(const Holding& holding) {
  ASSIGN_OR_RETURN(std::optional<LedgerState> state, sink_.ledger().Read());
  const std::vector<std::string> unread = UnreadTopics(config_, state);
  if (std::exchange(unread_topics_, unread) != unread)
    return Unavailable("the ledger's topics have changed");
  RETURN_IF_ERROR(CheckScopesAreWhole(state, holding));
  return state;
}

// Checks a new lease, and keeps it in two parts.
absl::Status Committer::Accept(Lease claimed, const Holding& holding) {
  const std::vector<Partition> read = holding.partitions();
  Lease lease = {claimed.token};
  Lease unread = {claimed.token};
  LedgerUpdate revival;
  for (Position& position : claimed.positions) {
    if (!std::ranges::binary_search(read, position.partition)) {
      unread.positions.push_back(position);
      continue;
    }
    // A broker that had no topic IDs may have been upgraded.
    if (position.topic_id.empty())
      position.topic_id = TopicIdOf(position.partition, holding.topics);
    if (position.is_retired()) {
      position.set_retired(false);
      revival.moves.push_back({position.next, position});
    }
    lease.positions.push_back(position);
  }
  RETURN_IF_ERROR(CheckAgainstLog(lease.positions, holding.topics, cluster_));
  RETURN_IF_ERROR(CheckNothingUnderWay(config_, unread.positions));
  if (!revival.moves.empty()) RETURN_IF_ERROR(sink_.ledger().Write(lease, revival));
  if (HasGoneBack(lease_, claimed) || HasGoneBack(unread_, claimed)) windows_.OnPositionWentBack();
  lease_ = std::move(lease);
  unread_ = std::move(unread);
  return absl::OkStatus();
}

// Later on, a right that is missing is an outage and not a wrong config.
absl::Status Committer::CheckSinkOnce(const Holding& holding) {
  if (checked_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> notes, sink_.Check(NamesOf(holding.topics)));
  for (const std::string& note : notes) log_.Warning(note);
  checked_ = true;
  return absl::OkStatus();
}

// Another worker may have read a new partition that our last survey does not show. It would look
// like one that is gone, whose backlog and plan do not matter.
absl::Status Committer::CheckScopesAreWhole(const std::optional<LedgerState>& state,
                                            const Holding& holding) const {
  if (!state || config_.dedup.sharing() == ScopeKind::kPartition) return absl::OkStatus();
  const std::vector<Partition> held = holding.partitions();
  for (const Topic& topic : holding.topics) {
    const Ownership* next = state->Find({topic.name, topic.partitions});
    // A topic that has been recreated may have fewer.
    const bool is_of_this_topic =
        next != nullptr && !topic.id.empty() && next->position.topic_id == topic.id;
    if (is_of_this_topic && std::ranges::binary_search(held, Partition{topic.name, 0}))
      return Unavailable("the ledger has ", next->position.partition,
                         ", of which Kafka has not told this worker yet");
  }
  return absl::OkStatus();
}

absl::StatusOr<ClaimRequest> Committer::MakeRequest(const Holding& holding,
                                                    const std::optional<LedgerState>& state) {
  ClaimRequest request = {.recipe = config_.dedup.recipe(),
                          .owner = identity_.owner,
                          .token = ShortHash(Unique()) + ShortHash(Unique())};
  if (!state) {
    absl::StatusOr<std::vector<Position>> first = FirstPositions(config_, holding.topics, cluster_);
    if (first.ok()) {
      request.first_start = *std::move(first);
    } else {
      // Another worker may have made the ledger, and mirrored its offsets, since we looked.
      ASSIGN_OR_RETURN(const std::optional<LedgerState> made, sink_.ledger().Read());
      if (!made) return first.status();
    }
  }
  ASSIGN_OR_RETURN(const Offsets earliest,
                   cluster_.OffsetsAt(holding.partitions(), Edge::kEarliest));
  for (const auto& [partition, next] : earliest)
    request.partitions.push_back({partition, TopicIdOf(partition, holding.topics), next});
  // A failover may lose the row before the claim. It must not come back with what was lost.
  for (const Partition& partition : holding.unread())
    request.partitions.push_back({partition, state->Find(partition)->position.topic_id});
  std::ranges::sort(request.partitions, {}, &Position::partition);
  return request;
}

absl::Status Committer::Commit(const Pending& pending, absl::Duration deadline) {
  RETURN_IF_ERROR(windows_.Prepare(pending.arrivals));
  Batch batch(lease_, clock_,
              {.arrivals = pending.arrivals,
               .skips = pending.skips,
               .windows = windows_.by_slot(),
               .ttl = config_.dedup.ttl,
               .policy = config_.rejects,
               .rejects_in_a_row = rejects_in_a_row_,
               .first_chunk_id = NewChunkId(),
               .deadline = deadline,
               .succession = &config_.sink.succession});
  RETURN_IF_ERROR(Store(lease_, batch));
  CHECK(std::cmp_equal(receipt_.counts.read(), batch.size()));
  rejects_in_a_row_ = batch.rejects_in_a_row();
  copier_.OnCommit(batch.Update());
  return absl::OkStatus();
}

absl::Status Committer::Replay(size_t max_records, absl::Duration deadline) {
  ASSIGN_OR_RETURN(const std::optional<Pending> pending, replayer_.Gather(lease_, max_records));
  if (!pending) {
    const absl::Status& pause = replayer_.pause();
    receipt_ = {.delay = Batch::Delay{pause.message().empty() ? absl::OkStatus() : pause,
                                      /*is_final=*/deadline != absl::InfiniteDuration()},
                .awaits_schema = true};
    return absl::OkStatus();
  }
  const size_t slot = SlotOf(replayer_.stored().partition);
  RETURN_IF_ERROR(windows_.Prepare(pending->arrivals, slot));
  absl::Span<const Window* const> windows = windows_.by_slot();
  if (!windows.empty()) windows = windows.subspan(slot, 1);
  Batch batch(replayer_.stand_in(), clock_,
              {.arrivals = pending->arrivals,
               .skips = pending->skips,
               .windows = windows,
               .ttl = config_.dedup.ttl,
               .first_chunk_id = NewChunkId(),
               .deadline = deadline,
               .detour = &replayer_,
               .succession = &config_.sink.succession});
  RETURN_IF_ERROR(Store(replayer_.stand_in(), batch));
  // The ledger's count of rejects has gone down by as many as it was given.
  receipt_.counts.rejected += static_cast<int64_t>(batch.size());
  replayer_.OnCommitted(batch);
  return absl::OkStatus();
}

absl::Status Committer::Store(const Lease& lease, Batch& batch) {
  RETURN_IF_ERROR(sink_.Commit(lease, batch));
  const LedgerUpdate& update = batch.Update();
  receipt_ = {.records = batch.size(),
              .whole = batch.is_whole(),
              .halt = batch.halt(),
              .delay = batch.delay()};
  for (const LedgerUpdate::Move& move : update.moves) {
    Position& position = lease_.positions[SlotOf(move.to.partition)];
    receipt_.counts += move.to.counts - position.counts;
    position = move.to;
  }
  for (const Chunk& chunk : update.new_chunks) windows_.AddCommitted(chunk);
  ReportRejects(update);
  return absl::OkStatus();
}

void Committer::ReportRejects(const LedgerUpdate& update) {
  unreported_rejects_ += static_cast<int64_t>(update.letters.size());
  if (update.letters.empty() || clock_.Steady() < quiet_about_rejects_until_) return;
  const DeadLetter& letter = update.letters.front();
  const int64_t others = std::exchange(unreported_rejects_, 0) - 1;
  log_.Warning("dead letter ", letter.place(),
               others > 0 ? absl::StrCat(", and ", others, " more") : "", ": ", letter.reason);
  quiet_about_rejects_until_ = clock_.Steady() + kRejectReportInterval;
}

absl::Status Committer::CopyLetters() { return copier_.Settle(lease_); }

bool Committer::MayExpire(const UnreadLogs& unread) {
  const absl::Status status = CheckNoBacklog(unread_.positions, unread);
  if (!status.message().empty() && config_.dedup.ttl != absl::InfiniteDuration() &&
      clock_.Steady() >= quiet_about_expiry_until_) {
    log_.Warning(config_.Explain(status));
    quiet_about_expiry_until_ = clock_.Steady() + kExpiryReportInterval;
  }
  return status.ok();
}

absl::Status Committer::Tend(const LogEnds& log, const UnreadLogs& unread) {
  RETURN_IF_ERROR(sink_.ledger().Verify(lease_));
  needs_tending_ = false;
  // Marked letters are to be compared with the IDs that were remembered when they were marked.
  if (has_replays()) return absl::OkStatus();
  LedgerUpdate update;
  const LogEnds unknown = {log.at};
  ASSIGN_OR_RETURN(needs_tending_,
                   windows_.Tidy(MayExpire(unread) ? log : unknown, lease_.positions, update,
                                 [this] { return NewChunkId(); }));

  std::set<Partition> touched(copier_.cleared().begin(), copier_.cleared().end());
  for (const ChunkRef& chunk : update.dropped_chunks) touched.insert(chunk.partition);
  if (touched.empty()) return absl::OkStatus();
  for (const Partition& partition : touched) {
    const Position* position = lease_.Find(partition);
    if (position == nullptr) position = unread_.Find(partition);
    update.moves.push_back({position->next, *position});
  }
  RETURN_IF_ERROR(sink_.ledger().Write(lease_, update));
  windows_.OnTidied(update);
  copier_.OnCommit(update);
  return absl::OkStatus();
}

}  // namespace oncesink
