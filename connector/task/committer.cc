#include "connector/task/committer.h"

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/log/check.h"
#include "base/bytes.h"
#include "base/hash.h"
#include "connector/source/log_places.h"

namespace oncesink {
namespace {

// The most IDs that one Load may bring, were every chunk as large as a batch.
constexpr int64_t kIdsPerLoad = 1'000'000;
constexpr absl::Duration kRejectReportInterval = absl::Seconds(10);

bool HasGoneBack(const Lease& before, const Lease& now) {
  return std::ranges::any_of(before.positions, [&](const Position& old) {
    const Position* same = now.Find(old.partition);
    return same != nullptr && (same->next < old.next || same->topic_id != old.topic_id);
  });
}

}  // namespace

Committer::Committer(const ConnectorConfig& config, TaskIdentity identity, Cluster& cluster,
                     Sink& sink, ErrorTopic* error_topic, SchemaSource* schemas, const Clock& clock,
                     std::atomic<int64_t>& window_bytes)
    : config_(config),
      identity_(std::move(identity)),
      cluster_(cluster),
      sink_(sink),
      clock_(clock),
      log_(config.name),
      window_bytes_(window_bytes),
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

void Committer::Rest() { window_bytes_ -= std::exchange(own_bytes_, 0); }

void Committer::Forget() {
  scope_by_slot_.clear();
  window_by_slot_.clear();
  scopes_.clear();
}

absl::Status Committer::Claim(const Holding& holding, bool renew) {
  RETURN_IF_ERROR(CheckSinkOnce(holding));
  ASSIGN_OR_RETURN(ClaimRequest request, MakeRequest(holding));
  request.only_if_owner = renew;
  ASSIGN_OR_RETURN(Lease lease, sink_.ledger().Claim(request));
  if (config_.dedup.sharing() != ScopeKind::kPartition) {
    // A claim that came just before ours may have added a partition. A later one has fenced us.
    ASSIGN_OR_RETURN(const std::optional<LedgerState> state, sink_.ledger().Read());
    RETURN_IF_ERROR(CheckScopesAreWhole(state, holding));
  }
  RETURN_IF_ERROR(CheckAgainstLog(lease.positions, holding.topics, cluster_));
  // A broker that had no topic IDs may have been upgraded.
  for (size_t slot = 0; slot < lease.positions.size(); ++slot) {
    if (lease.positions[slot].topic_id.empty())
      lease.positions[slot].topic_id = request.partitions[slot].topic_id;
  }
  // IDs expire because positions have passed the copies, which a rollback or a reset undoes.
  if (HasGoneBack(lease_, lease)) Forget();
  lease_ = std::move(lease);
  copier_.OnClaim(lease_);
  replayer_.Reset();
  return AdoptScopes(holding);
}

// Later on, a right that is missing is an outage and not a wrong config.
absl::Status Committer::CheckSinkOnce(const Holding& holding) {
  if (checked_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> notes, sink_.Check(NamesOf(holding.topics)));
  for (const std::string& note : notes) log_.Warning(note);
  checked_ = true;
  return absl::OkStatus();
}

// Another worker may have delivered from a new partition that our last survey does not show, and
// we would not load those IDs.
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

absl::StatusOr<ClaimRequest> Committer::MakeRequest(const Holding& holding) {
  ClaimRequest request = {.recipe = config_.dedup.recipe(),
                          .owner = identity_.owner,
                          .token = ShortHash(Unique()) + ShortHash(Unique())};
  ASSIGN_OR_RETURN(std::optional<LedgerState> state, sink_.ledger().Read());
  RETURN_IF_ERROR(CheckScopesAreWhole(state, holding));
  if (!state) {
    absl::StatusOr<std::vector<Position>> first = FirstPositions(config_, holding.topics, cluster_);
    if (first.ok()) {
      request.first_start = *std::move(first);
    } else {
      // Another worker may have made the ledger, and mirrored its offsets, since we looked.
      ASSIGN_OR_RETURN(state, sink_.ledger().Read());
      if (!state) return first.status();
    }
  }
  ASSIGN_OR_RETURN(const Offsets earliest,
                   cluster_.OffsetsAt(holding.partitions(), Edge::kEarliest));
  for (const auto& [partition, next] : earliest)
    request.partitions.push_back({partition, TopicIdOf(partition, holding.topics), next});
  return request;
}

absl::Status Committer::AdoptScopes(const Holding& holding) {
  if (!config_.dedup.enabled()) return absl::OkStatus();
  std::map<std::string, Scope> cached = std::exchange(scopes_, {});
  scope_by_slot_.clear();
  window_by_slot_.clear();
  for (const Holding::Scope& held : holding.scopes) {
    scopes_.insert(cached.extract(held.name));
    Scope& scope = scopes_.try_emplace(held.name, config_.dedup.ttl).first->second;
    scope_by_slot_.insert(scope_by_slot_.end(), held.partitions.size(), &scope);
    window_by_slot_.insert(window_by_slot_.end(), held.partitions.size(), &scope.window());
  }

  ASSIGN_OR_RETURN(std::vector<ChunkRef> chunks, sink_.ledger().ListChunks(holding.partitions()));
  std::map<const Scope*, std::vector<ChunkRef>> stored;
  for (const ChunkRef& chunk : chunks)
    stored[scope_by_slot_[SlotOf(chunk.partition)]].push_back(chunk);
  absl::flat_hash_set<ChunkId> lacking;
  for (auto& [name, scope] : scopes_) {
    for (const ChunkRef& chunk : scope.Reconcile(std::move(stored[&scope])))
      lacking.insert(chunk.id);
  }
  // The ledger lists them in the order in which it loads them best.
  std::erase_if(chunks, [&](const ChunkRef& chunk) { return !lacking.contains(chunk.id); });
  to_load_.assign(chunks.rbegin(), chunks.rend());
  chunks_lacked_ = to_load_.size();
  if (!to_load_.empty()) log_.Info("loading the IDs of ", to_load_.size(), " chunks");
  return AccountForMemory();
}

absl::Status Committer::Load() {
  const size_t count = std::min<size_t>(
      to_load_.size(), std::clamp<int64_t>(kIdsPerLoad / config_.batch.max_records, 1, 1000));
  ASSIGN_OR_RETURN(const std::vector<Chunk> chunks,
                   sink_.ledger().LoadChunks(absl::MakeConstSpan(to_load_).last(count)));
  if (chunks.size() != count)
    return Unavailable("the ledger's chunks changed while they were loaded");
  for (const Chunk& chunk : chunks)
    RETURN_IF_ERROR(scope_by_slot_[SlotOf(chunk.ref.partition)]->AddLoaded(chunk));
  to_load_.resize(to_load_.size() - count);
  return AccountForMemory();
}

absl::Status Committer::Commit(const Pending& pending, absl::Duration deadline) {
  CHECK(is_loaded());
  Batch batch(lease_, clock_,
              {.arrivals = pending.arrivals,
               .skips = pending.skips,
               .windows = window_by_slot_,
               .ttl = config_.dedup.ttl,
               .policy = config_.rejects,
               .rejects_in_a_row = rejects_in_a_row_,
               .first_chunk_id = NewChunkId(),
               .deadline = deadline});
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
  absl::Span<const Window* const> windows = window_by_slot_;
  if (!windows.empty()) windows = windows.subspan(SlotOf(replayer_.stored().partition), 1);
  Batch batch(replayer_.stand_in(), clock_,
              {.arrivals = pending->arrivals,
               .skips = pending->skips,
               .windows = windows,
               .ttl = config_.dedup.ttl,
               .first_chunk_id = NewChunkId(),
               .deadline = deadline,
               .detour = &replayer_});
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
  for (const Chunk& chunk : update.new_chunks)
    scope_by_slot_[SlotOf(chunk.ref.partition)]->AddCommitted(chunk);

  ReportRejects(update);
  receipt_.halt.Update(AccountForMemory());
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

absl::Status Committer::Tend(const LogEnds& log) {
  RETURN_IF_ERROR(sink_.ledger().Verify(lease_));
  needs_tending_ = false;
  // Marked letters are to be compared with the IDs that were remembered when they were marked.
  if (has_replays()) return absl::OkStatus();
  std::map<const Scope*, std::vector<const Position*>> positions;
  for (size_t slot = 0; slot < scope_by_slot_.size(); ++slot)
    positions[scope_by_slot_[slot]].push_back(&lease_.positions[slot]);

  LedgerUpdate update;
  for (auto& [name, scope] : scopes_) {
    scope.Observe(log, positions[&scope]);
    needs_tending_ |= scope.Tidy(update, [this] { return NewChunkId(); });
  }
  RETURN_IF_ERROR(AccountForMemory());

  std::set<size_t> touched;
  for (const ChunkRef& chunk : update.dropped_chunks) touched.insert(SlotOf(chunk.partition));
  for (const Partition& partition : copier_.cleared()) touched.insert(SlotOf(partition));
  if (touched.empty()) return absl::OkStatus();
  for (const size_t slot : touched)
    update.moves.push_back({lease_.positions[slot].next, lease_.positions[slot]});
  RETURN_IF_ERROR(sink_.ledger().Write(lease_, update));
  copier_.OnCommit(update);
  return absl::OkStatus();
}

WindowStatus Committer::window_status() const {
  WindowStatus status = {.chunks_loaded = static_cast<int64_t>(chunks_lacked_ - to_load_.size()),
                         .chunks_to_load = std::ssize(to_load_)};
  for (const auto& [name, scope] : scopes_) {
    status.ids += static_cast<int64_t>(scope.window().size());
    status.bytes += static_cast<int64_t>(scope.bytes());
  }
  return status;
}

absl::Status Committer::AccountForMemory() {
  int64_t bytes = 0;
  for (const auto& [name, scope] : scopes_) bytes += static_cast<int64_t>(scope.bytes());
  const int64_t total = window_bytes_ += bytes - std::exchange(own_bytes_, bytes);
  if (total <= config_.dedup.max_memory) return absl::OkStatus();
  return NeedsOperator("the remembered IDs need more than dedup.max_memory (",
                       config_.dedup.max_memory >> 20,
                       " MiB), and forgetting some would let duplicates through; raise it, and "
                       "shorten dedup.ttl to need less");
}

}  // namespace oncesink
