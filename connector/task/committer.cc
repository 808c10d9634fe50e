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
constexpr absl::Duration kConnectLanesInterval = absl::Minutes(1);

bool HasGoneBack(const Lease& before, const Lease& now) {
  return std::ranges::any_of(before.positions, [&](const Position& old) {
    const Position* same = now.Find(old.partition);
    return same != nullptr && (same->next < old.next || same->topic_id != old.topic_id ||
                               (old.is_retired() && !same->is_retired()));
  });
}

}  // namespace

Committer::Committer(const ConnectorConfig& config, TaskIdentity identity, Cluster& cluster,
                     absl::Span<const Lane> lanes, ErrorTopic* error_topic, SchemaSource* schemas,
                     const Clock& clock, Windows& windows)
    : config_(config),
      identity_(std::move(identity)),
      cluster_(cluster),
      lanes_(lanes),
      sink_(lanes.front().sink),
      clock_(clock),
      log_(config.name),
      windows_(windows),
      copier_(error_topic, sink_.ledger()),
      replayer_(config, sink_.ledger(), schemas, clock),
      expiry_(config.letter_retention, sink_.ledger(), clock) {}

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

absl::StatusOr<bool> Committer::ListAhead(const Assignment& assignment) {
  RETURN_IF_ERROR(CheckSinkOnce(assignment));
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, sink_.ledger().Read());
  // The claim will refuse another recipe.
  if (!state || state->recipe != config_.dedup.recipe()) return false;
  RETURN_IF_ERROR(windows_.Adopt(WithUnread(assignment, config_.dedup.sharing(), state),
                                 Windows::Role::kSuccessor));
  return true;
}

absl::StatusOr<std::vector<std::string>> Committer::FindTaken(const Assignment& assignment) {
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, sink_.ledger().Read());
  const auto is_ours = [&](const Partition& partition) {
    const Ownership* stored = state ? state->Find(partition) : nullptr;
    return stored != nullptr && stored->owner == identity_.owner;
  };
  std::vector<std::string> taken;
  for (const Assignment::Scope& scope : assignment.scopes) {
    if (!std::ranges::all_of(scope.partitions, is_ours)) taken.push_back(scope.name);
  }
  return taken;
}

absl::Status Committer::Claim(const Assignment& assignment, bool renew) {
  RETURN_IF_ERROR(CheckSinkOnce(assignment));
  const ScopeKind kind = config_.dedup.sharing();
  ASSIGN_OR_RETURN(std::optional<LedgerState> state, ReadScopes(assignment));
  const Assignment whole = WithUnread(assignment, kind, state);
  ASSIGN_OR_RETURN(ClaimRequest request, MakeRequest(whole, state));
  request.only_if_owner = renew;
  ASSIGN_OR_RETURN(Lease lease, sink_.ledger().Claim(request));
  if (kind != ScopeKind::kPartition) {
    // A claim that came just before ours may have added a partition. A later one has fenced us.
    ASSIGN_OR_RETURN(state, ReadScopes(assignment));
    if (WithUnread(assignment, kind, state) != whole)
      return Unavailable("another worker has just added a partition to the ledger");
  }
  RETURN_IF_ERROR(Accept(std::move(lease), whole));
  // After an outage each lane's old connection would cost a retry, or a timeout.
  UseLanes(1);
  RETURN_IF_ERROR(ConnectLanes());
  copier_.OnClaim(lease_);
  replayer_.Reset();
  return windows_.Adopt(whole, Windows::Role::kOwner);
}

void Committer::UseLanes(size_t count) {
  lanes_in_use_ = count;
  for (const Lane& lane : lanes_.subspan(count)) lane.sink.Disconnect();
}

// A lane that connected only with its first batch would not hear of a failover before it, and
// would go on dropping copies of commits that are lost.
absl::Status Committer::ConnectLanes() {
  connect_lanes_at_ = clock_.Steady() + kConnectLanesInterval;
  const size_t before = lanes_in_use_;
  for (; lanes_in_use_ < lanes_.size(); ++lanes_in_use_) {
    absl::Status status = lanes_[lanes_in_use_].sink.ledger().Verify(lease_);
    if (status.ok()) continue;
    if (OutcomeOf(status) != Outcome::kUnavailable) return status;
    // The server may limit connections. One is left for commands, and for looking into locks.
    UseLanes(std::max(lanes_in_use_ - 1, before));
    RETURN_IF_ERROR(sink_.ledger().Verify(lease_));
    log_.Warning("tasks is ", lanes_.size(), ", but the sink has refused a connection, so only ",
                 lanes_in_use_, " will write for now: ", status.message());
    break;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<LedgerState>> Committer::ReadScopes(const Assignment& assignment) {
  ASSIGN_OR_RETURN(std::optional<LedgerState> state, sink_.ledger().Read());
  const std::vector<std::string> unread = UnreadTopics(config_, state);
  if (std::exchange(unread_topics_, unread) != unread)
    return Unavailable("the ledger's topics have changed");
  RETURN_IF_ERROR(CheckScopesAreWhole(state, assignment));
  return state;
}

// Checks a new lease, and keeps it in two parts.
absl::Status Committer::Accept(Lease claimed, const Assignment& assignment) {
  const std::vector<Partition> read = assignment.partitions();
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
      position.topic_id = TopicIdOf(position.partition, assignment.topics);
    if (position.is_retired()) {
      position.set_retired(false);
      revival.moves.push_back({position.next, position});
    }
    lease.positions.push_back(position);
  }
  RETURN_IF_ERROR(sink_.ledger().UnlessReplaced(
      lease, CheckAgainstLog(lease.positions, assignment.topics, cluster_)));
  RETURN_IF_ERROR(CheckNothingUnderWay(config_, unread.positions));
  if (!revival.moves.empty()) RETURN_IF_ERROR(sink_.ledger().Write(lease, revival));
  if (HasGoneBack(lease_, claimed) || HasGoneBack(unread_, claimed)) windows_.OnPositionWentBack();
  lease_ = std::move(lease);
  unread_ = std::move(unread);
  stored_.reset();
  uncounted_expired_ = 0;
  return absl::OkStatus();
}

// Later on, a right that is missing is an outage and not a wrong config.
absl::Status Committer::CheckSinkOnce(const Assignment& assignment) {
  if (checked_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> notes,
                   sink_.Check(config_.TopicsAtSink(NamesOf(assignment.topics))));
  for (const std::string& note : notes) log_.Warning(note);
  checked_ = true;
  return absl::OkStatus();
}

// Another worker may have read a new partition that our last poll does not show. It would look
// like one that is gone, whose backlog and unfinished records do not matter.
absl::Status Committer::CheckScopesAreWhole(const std::optional<LedgerState>& state,
                                            const Assignment& assignment) const {
  if (!state || config_.dedup.sharing() == ScopeKind::kPartition) return absl::OkStatus();
  const std::vector<Partition> held = assignment.partitions();
  for (const Topic& topic : assignment.topics) {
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

absl::StatusOr<ClaimRequest> Committer::MakeRequest(const Assignment& assignment,
                                                    const std::optional<LedgerState>& state) {
  ClaimRequest request = {.recipe = config_.dedup.recipe(),
                          .owner = identity_.owner,
                          .token = ShortHash(Unique()) + ShortHash(Unique())};
  if (!state) {
    absl::StatusOr<std::vector<Position>> first =
        FirstPositions(config_, assignment.topics, cluster_);
    if (first.ok()) {
      request.first_start = *std::move(first);
    } else {
      // Another worker may have made the ledger, and mirrored its offsets, since we looked.
      ASSIGN_OR_RETURN(const std::optional<LedgerState> made, sink_.ledger().Read());
      if (!made) return first.status();
    }
  }
  ASSIGN_OR_RETURN(const Offsets earliest,
                   cluster_.OffsetsAt(assignment.partitions(), Edge::kEarliest));
  for (const auto& [partition, next] : earliest)
    request.partitions.push_back({partition, TopicIdOf(partition, assignment.topics), next});
  // A failover may lose the row before the claim. It must not come back with what was lost.
  for (const Partition& partition : assignment.unread())
    request.partitions.push_back({partition, state->Find(partition)->position.topic_id});
  std::ranges::sort(request.partitions, {}, &Position::partition);
  return request;
}

Batch Committer::MakeBatch(const Lease& lease, const Pending& pending) {
  return {.lease = lease,
          .clock = clock_,
          .arrivals = pending.arrivals,
          .skips = pending.skips,
          .windows = windows_.by_slot(),
          .first_chunk_id = NewChunkId(),
          .expired_through_ms = windows_.expired_through_ms()};
}

JudgeRules Committer::rules() const {
  return {.ttl = config_.dedup.ttl,
          .policy = config_.rejects,
          .rejects_in_a_row = rejects_in_a_row_,
          .succession = config_.sink.succession,
          .unfinished = config_.sink.unfinished};
}

void Committer::NoteStaged() {
  if (config_.sink.stages && !stored_) stored_ = lease_.positions;
}

void Committer::CountExpired() {
  if (uncounted_expired_ > 0)
    log_.Info("errors.retention has purged ", uncounted_expired_, " dead letters");
  expired_letters_ += std::exchange(uncounted_expired_, 0);
}

absl::Status Committer::Flush() {
  RETURN_IF_ERROR(sink_.Flush());
  stored_.reset();
  CountExpired();
  return absl::OkStatus();
}

Receipt Committer::MoveLease(const Committed& committed) {
  NoteStaged();
  Receipt receipt = Advance(committed);
  CHECK(std::cmp_equal(receipt.counts.read(), receipt.records));
  rejects_in_a_row_ = committed.verdicts.rejects_in_a_row();
  copier_.OnCommit(committed.update);
  return receipt;
}

void Committer::RememberIds(const LedgerUpdate& update) {
  for (const Chunk& chunk : update.new_chunks) windows_.AddCommitted(chunk);
  // While batches keep coming, maintenance is too rare to free what has expired.
  if (needs_maintenance_) needs_maintenance_ = windows_.Sweep() || is_behind_with_chunks_;
}

absl::StatusOr<Receipt> Committer::Replay(size_t max_records, absl::Duration deadline) {
  ASSIGN_OR_RETURN(const std::optional<Pending> pending,
                   UnlessReplaced(replayer_.Gather(lease_, max_records)));
  if (!pending) {
    const absl::Status& pause = replayer_.pause();
    return Receipt{.delay = Delay{pause.message().empty() ? absl::OkStatus() : pause,
                                  /*is_final=*/deadline != absl::InfiniteDuration()},
                   .awaits_schema = true};
  }
  const size_t slot = SlotOf(replayer_.stored().partition);
  RETURN_IF_ERROR(windows_.Prepare(pending->arrivals, slot));
  Batch batch = MakeBatch(replayer_.stand_in(), *pending);
  if (!batch.windows.empty()) batch.windows = batch.windows.subspan(slot, 1);
  batch.deadline = deadline;
  batch.replay = &replayer_;
  JudgeRules lenient = rules();
  // A letter that is rejected again just stays one, and stops nothing.
  lenient.policy.reset();
  ASSIGN_OR_RETURN(const std::unique_ptr<Encoded> encoded,
                   UnlessReplaced(sink_.Encode(batch, Judge(batch, lenient))));
  ASSIGN_OR_RETURN(const Committed committed, sink_.Commit(batch, *encoded));
  RETURN_IF_ERROR(Flush());
  Receipt receipt = Advance(committed);
  RememberIds(committed.update);
  // The ledger's count of rejects has gone down by as many as it was given.
  receipt.counts.rejected += static_cast<int64_t>(receipt.records);
  replayer_.OnCommitted(batch, committed.verdicts);
  return receipt;
}

Receipt Committer::Advance(const Committed& committed) {
  Receipt receipt = {.records = committed.verdicts.size(),
                     .is_whole = committed.verdicts.is_whole(),
                     .halt = committed.verdicts.halt(),
                     .delay = committed.delay,
                     .wants_flush = committed.wants_flush};
  for (const LedgerUpdate::Move& move : committed.update.moves) {
    Position& position = lease_.positions[SlotOf(move.to.partition)];
    receipt.counts += move.to.counts - position.counts;
    position = move.to;
  }
  ReportRejects(committed.update);
  return receipt;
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

absl::Status Committer::Diagnose(const Assignment& assignment, absl::Status failure) {
  ASSIGN_OR_RETURN(const std::vector<Topic> topics, cluster_.Describe(NamesOf(assignment.topics)));
  absl::Status cause = CheckAgainstLog(lease_.positions, topics, cluster_);
  cause.Update(std::move(failure));
  return UnlessReplaced(std::move(cause));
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

absl::Status Committer::Maintain(const LogEnds& log, const UnreadLogs& unread) {
  // The lanes do this in turn, so that none is left idle until its server ends the connection.
  RETURN_IF_ERROR(lanes_[maintenances_++ % lanes_in_use_].sink.ledger().Verify(lease_));
  needs_maintenance_ = is_behind_with_chunks_ = false;
  // Marked letters are to be compared with the IDs that were remembered when they were marked.
  if (has_replays()) return absl::OkStatus();
  if (clock_.Steady() >= connect_lanes_at_) RETURN_IF_ERROR(ConnectLanes());
  LedgerUpdate update;
  ASSIGN_OR_RETURN(update.dropped_letters, expiry_.Find(lease_));
  const LogEnds unknown = {log.at};
  ASSIGN_OR_RETURN(needs_maintenance_,
                   windows_.Tidy(MayExpire(unread) ? log : unknown, lease_.positions, update,
                                 [this] { return NewChunkId(); }));

  is_behind_with_chunks_ = update.dropped_chunks.size() >= Scope::kMostToDrop;
  std::set<Partition> touched(copier_.cleared().begin(), copier_.cleared().end());
  for (const ChunkRef& chunk : update.dropped_chunks) touched.insert(chunk.partition);
  for (const LetterRef& letter : update.dropped_letters) touched.insert(letter.partition);
  needs_maintenance_ |= expiry_.has_more();
  if (touched.empty()) return absl::OkStatus();
  for (const Partition& partition : touched) {
    const Position* position = lease_.Find(partition);
    if (position == nullptr) position = unread_.Find(partition);
    update.moves.push_back({position->next, *position});
  }
  RETURN_IF_ERROR(sink_.Stage(lease_, update));
  NoteStaged();
  windows_.OnTidied(update);
  uncounted_expired_ += std::ssize(update.dropped_letters);
  if (!has_staged()) CountExpired();
  copier_.OnCommit(update);
  return absl::OkStatus();
}

}  // namespace oncesink
