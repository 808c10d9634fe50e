#pragma once

#include <string>
#include <string_view>

#include "clients/redis/connection.h"
#include "idempotency/ledger/ledger.h"
#include "idempotency/ledger/redis_step.h"

namespace oncesink {

// The ledger as keys with no TTL: see docs/ledger.md.
class RedisLedger final : public Ledger {
 public:
  // A change counts only once `wait_replicas` replicas have it.
  RedisLedger(redis::Connection& redis, const LedgerConfig& config, int64_t wait_replicas);

  // Returns whether a key could be part of any ledger, under any prefix.
  static bool IsReserved(std::string_view key) { return key.contains(kMark); }
  // Returns how each of a ledger's keys begins.
  static std::string RootOf(const LedgerConfig& config) {
    return absl::StrCat(config.prefix, kMark, config.name, ":");
  }

  absl::StatusOr<std::optional<LedgerState>> Read() override;
  absl::StatusOr<std::vector<ChunkRef>> ListChunks(absl::Span<const Partition> partitions) override;
  absl::StatusOr<std::vector<Chunk>> LoadChunks(absl::Span<const ChunkRef> chunks) override;
  absl::Status ScanDeadLetters(const LetterRef& first, LetterVisitor visit) override;
  absl::StatusOr<int64_t> CountDeadLetters() override;
  absl::StatusOr<Lease> Claim(const ClaimRequest& request) override;
  absl::Status Write(const Lease& lease, const LedgerUpdate& update) override;
  absl::Status Delete() override;

  // These are the two halves of Write, for a sink that adds its own commands. The step points into
  // `update`.
  RedisStep StepFor(const Lease& lease, const LedgerUpdate& update) const;
  absl::Status AwaitReplicas();

  // Returns one of each command that the ledger uses, to ask whether they are allowed.
  redis::Commands SampleCommands() const;

 private:
  static constexpr std::string_view kMark = ":~ledger:";

  std::string Key(std::string_view kind) const { return absl::StrCat(root_, kind); }
  std::string Key(std::string_view kind, const Partition& partition) const {
    return absl::StrCat(root_, kind, ":", partition);
  }

  absl::Status CheckNoAnomaly();
  RedisStep ClaimStep(const std::optional<LedgerState>& state, const ClaimRequest& request) const;
  void AddPosition(const Position& position, redis::Commands& commands) const;

  redis::Connection& redis_;
  const std::string root_;
  const int64_t wait_replicas_;
};

}  // namespace oncesink
