#include "connector/task/windows.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "absl/log/check.h"
#include "base/text.h"
#include "connector/source/log_places.h"

namespace oncesink {
namespace {

// The most IDs that one Load may bring, were every chunk as large as a batch.
constexpr int64_t kIdsPerLoad = 1'000'000;
// A standby's listing may catch the owner between two chunks, but not so often in a row.
constexpr int kMostMissesOfStandby = 3;

}  // namespace

Windows::Windows(const ConnectorConfig& config, Ledger& ledger, WindowSpace& space)
    : config_(config), ledger_(ledger), space_(space), log_(config.name) {}

Scope& Windows::ScopeOf(const Partition& partition) const {
  const auto found = std::ranges::lower_bound(partitions_, partition);
  if (found == partitions_.end() || *found != partition) return *scope_of_unread_.at(partition);
  return *scope_by_slot_[found - partitions_.begin()];
}

absl::Status Windows::Adopt(const Assignment& assignment, Role role) {
  if (!config_.dedup.enabled()) return absl::OkStatus();
  KeepOnly(assignment);
  for (const Assignment::Scope& held : assignment.scopes) {
    Cached& scope =
        scopes_.try_emplace(held.name, held.name, config_.dedup.ttl, space_, log_).first->second;
    scope.partitions = held.partitions;
    scope_by_slot_.insert(scope_by_slot_.end(), held.partitions.size(), &scope);
    window_by_slot_.insert(window_by_slot_.end(), held.partitions.size(), &scope.window());
    for (const Partition& partition : held.unread) scope_of_unread_[partition] = &scope;
  }
  partitions_ = assignment.partitions();
  role_ = role;
  return List();
}

void Windows::KeepOnly(const Assignment& assignment) {
  Unlist();
  decltype(scopes_) kept;
  for (const Assignment::Scope& held : assignment.scopes) kept.insert(scopes_.extract(held.name));
  // A broker that has just started may hide a topic, whose files must then stay.
  const std::vector<std::string> topics = NamesOf(assignment.topics);
  const auto is_shown = [&](const Partition& partition) {
    return std::ranges::binary_search(topics, partition.topic);
  };
  for (auto& [name, scope] : scopes_) {
    if (std::ranges::all_of(scope.partitions, is_shown)) scope.StartOver();
  }
  scopes_ = std::move(kept);
}

void Windows::TakeFrom(Windows& other, absl::FunctionRef<bool(std::string_view)> is_chosen) {
  for (auto next = other.scopes_.begin(); next != other.scopes_.end();) {
    const auto theirs = next++;
    if (!is_chosen(theirs->first)) continue;
    Unlist();
    other.Unlist();
    if (const auto replaced = scopes_.extract(theirs->first)) replaced.mapped().StartOver();
    // The next owner cannot compare its positions with those by which these IDs have expired.
    theirs->second.OnPositionWentBack();
    scopes_.insert(other.scopes_.extract(theirs));
  }
}

void Windows::Unlist() {
  is_listed_ = false;
  partitions_.clear();
  scope_by_slot_.clear();
  scope_of_unread_.clear();
  window_by_slot_.clear();
  to_load_.clear();
  chunks_lacked_ = 0;
}

bool Windows::HasLoaded(std::string_view scope) const {
  const auto found = scopes_.find(scope);
  return found != scopes_.end() && found->second.has_loaded;
}

void Windows::OnPositionWentBack() {
  for (auto& [name, scope] : scopes_) scope.OnPositionWentBack();
}

absl::Status Windows::List() {
  is_listed_ = false;
  std::vector<Partition> all = partitions_;
  all.append_range(std::views::keys(scope_of_unread_));
  ASSIGN_OR_RETURN(std::vector<ChunkRef> chunks,
                   role_ == Role::kOwner ? ledger_.ListChunks(all) : ledger_.GlanceAtChunks(all));
  std::map<const Scope*, std::vector<ChunkRef>> stored;
  for (const ChunkRef& chunk : chunks) stored[&ScopeOf(chunk.partition)].push_back(chunk);
  absl::flat_hash_set<ChunkId> lacking;
  for (auto& [name, scope] : scopes_) {
    ASSIGN_OR_RETURN(const std::vector<ChunkRef> own, scope.Reconcile(stored[&scope]));
    for (const ChunkRef& chunk : own) lacking.insert(chunk.id);
    if (!own.empty() && own.size() == stored[&scope].size()) scope.has_loaded = false;
  }
  // The ledger lists them in the order in which it loads them best.
  std::erase_if(chunks, [&](const ChunkRef& chunk) { return !lacking.contains(chunk.id); });
  to_load_.assign(chunks.rbegin(), chunks.rend());
  chunks_lacked_ = to_load_.size();
  is_listed_ = true;
  is_whole_ = false;
  if (to_load_.empty()) return Load();
  if (role_ != Role::kStandby) log_.Info("loading the IDs of ", Counted(to_load_.size(), "chunk"));
  return absl::OkStatus();
}

absl::Status Windows::Load() {
  if (!to_load_.empty()) RETURN_IF_ERROR(UnlistOnFailure(LoadChunks()));
  if (!to_load_.empty()) return absl::OkStatus();
  // One scope at a time, which bounds the threads and their memory.
  for (auto& [name, scope] : scopes_) {
    const absl::StatusOr<bool> is_ready = scope.FinishLoad();
    if (!is_ready.value_or(false)) return UnlistOnFailure(is_ready.status());
  }
  return Settle();
}

absl::Status Windows::LoadChunks() {
  const size_t count = std::min<size_t>(
      to_load_.size(), std::clamp<int64_t>(kIdsPerLoad / config_.batch.max_records, 1, 1000));
  ASSIGN_OR_RETURN(const std::vector<Chunk> chunks,
                   ledger_.LoadChunks(absl::MakeConstSpan(to_load_).last(count)));
  // Others than the owner miss those that it has just dropped. The next list shows what took their
  // place.
  if (chunks.size() != count && role_ == Role::kOwner)
    return Unavailable("the ledger's chunks changed while they were loaded");
  for (const Chunk& chunk : chunks) RETURN_IF_ERROR(ScopeOf(chunk.ref.partition).AddLoaded(chunk));
  to_load_.resize(to_load_.size() - count);
  return absl::OkStatus();
}

absl::Status Windows::Settle() {
  bool has_started_over = false;
  for (auto& [name, scope] : scopes_) {
    scope.has_loaded = scope.Settle() <= (role_ == Role::kOwner ? 0 : kMostMissesOfStandby);
    if (!scope.has_loaded) {
      scope.StartOver();
      has_started_over = true;
    }
    // Nobody tidies a standby's.
    if (role_ == Role::kStandby) scope.Sweep();
  }
  if (has_started_over) return List();
  is_whole_ = true;
  return MakeRoom();
}

// After a failure, the scopes must be compared with the ledger again.
absl::Status Windows::UnlistOnFailure(const absl::Status& status) {
  is_listed_ &= status.ok();
  return status;
}

// One spill at a time, or hundreds of scopes could open their files in one pause.
absl::Status Windows::MakeRoom() {
  auto next = scopes_.upper_bound(last_spilled_);
  for (size_t left = scopes_.size(); left > 0; --left, ++next) {
    if (next == scopes_.end()) next = scopes_.begin();
    const absl::StatusOr<bool> has_spilled = next->second.MakeRoom();
    if (!has_spilled.value_or(true)) continue;
    last_spilled_ = next->first;
    return UnlistOnFailure(has_spilled.status());
  }
  return absl::OkStatus();
}

absl::Status Windows::Prepare(absl::Span<const Arrival> arrivals, size_t first_slot) {
  CHECK(is_loaded() && role_ == Role::kOwner);
  RETURN_IF_ERROR(MakeRoom());
  if (std::ranges::none_of(scope_by_slot_, &Scope::is_partly_on_disk)) return absl::OkStatus();
  std::map<Scope*, std::vector<Fingerprint>> wanted;
  for (const Arrival& arrival : arrivals) {
    Scope* scope = scope_by_slot_[first_slot + arrival.slot];
    if (arrival.id && scope->is_partly_on_disk()) wanted[scope].push_back(*arrival.id);
  }
  for (auto& [scope, ids] : wanted)
    RETURN_IF_ERROR(UnlistOnFailure(scope->Recall(absl::MakeSpan(ids))));
  return absl::OkStatus();
}

absl::StatusOr<bool> Windows::Tidy(const LogEnds& log, absl::Span<const Position> positions,
                                   LedgerUpdate& update, absl::FunctionRef<ChunkId()> new_id) {
  std::map<const Scope*, std::vector<const Position*>> own;
  for (size_t slot = 0; slot < scope_by_slot_.size(); ++slot)
    own[scope_by_slot_[slot]].push_back(&positions[slot]);
  RETURN_IF_ERROR(MakeRoom());
  bool has_more = false;
  for (auto& [name, scope] : scopes_) {
    scope.Observe(log, own[&scope]);
    has_more |= scope.Tidy(update, new_id);
  }
  return has_more;
}

void Windows::OnTidied(const LedgerUpdate& stored) {
  for (const Chunk& chunk : stored.new_chunks) ScopeOf(chunk.ref.partition).OnMerged(chunk);
  for (const ChunkRef& chunk : stored.dropped_chunks) ScopeOf(chunk.partition).OnDropped(chunk);
}

bool Windows::Sweep() {
  bool has_more = false;
  for (auto& [name, scope] : scopes_) has_more |= scope.Sweep();
  return has_more;
}

int64_t Windows::expired_through_ms() const {
  int64_t latest = 0;
  for (const auto& [name, scope] : scopes_)
    latest = std::max(latest, scope.window().expired_through_ms());
  return latest;
}

WindowStatus Windows::status() const {
  WindowStatus status = {.chunks_loaded = static_cast<int64_t>(chunks_lacked_ - to_load_.size()),
                         .chunks_to_load = std::ssize(to_load_)};
  for (const auto& [name, scope] : scopes_) {
    status.ids += static_cast<int64_t>(scope.size());
    status.bytes += static_cast<int64_t>(scope.memory_bytes());
    status.disk_bytes += static_cast<int64_t>(scope.disk_bytes());
    status.disk_runs = std::max(status.disk_runs, static_cast<int64_t>(scope.disk_runs()));
  }
  return status;
}

}  // namespace oncesink
