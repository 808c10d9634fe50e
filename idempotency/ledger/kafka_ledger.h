#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "idempotency/ledger/kafka_table.h"
#include "idempotency/ledger/ledger.h"
#include "idempotency/ledger/rows.h"

namespace oncesink {

// The ledger as one compacted topic, written in transactions.
//
// Kafka has no compare-and-set, but it can fence a transactional ID. So each claim takes a new ID,
// announces it in the topic, and then fences every other ID announced for any of its partitions.
// Of two claims that overlap, the later in the log sees the earlier, so at most one survives.
class KafkaLedger final : public Ledger {
 public:
  KafkaLedger(kafka::Properties properties, LedgerConfig config, Log log);

  absl::StatusOr<std::optional<LedgerState>> Read() override;
  absl::StatusOr<std::vector<ChunkRef>> ListChunks(absl::Span<const Partition> partitions) override;
  std::optional<std::string> WarnOfAge() override;
  absl::StatusOr<std::vector<ChunkRef>> GlanceAtChunks(
      absl::Span<const Partition> partitions) override;
  absl::StatusOr<std::vector<Chunk>> LoadChunks(absl::Span<const ChunkRef> chunks) override;
  absl::Status ScanDeadLetters(const LetterRef& first, LetterVisitor visit) override;
  absl::StatusOr<int64_t> CountDeadLetters() override;
  absl::Status Verify(const Lease& lease) override;
  absl::StatusOr<Lease> Claim(const ClaimRequest& request) override;
  absl::Status Write(const Lease& lease, const LedgerUpdate& update) override;
  absl::Status Delete() override;

  // Does what Read does, but waits for open transactions, behind which commits may lie.
  absl::StatusOr<std::optional<LedgerState>> ReadSettled();

  // Checks whether the topic can serve, or may be made. With `thorough`, also whether this
  // principal may run transactions, which a claim finds out anyway.
  absl::Status CheckAccess(bool thorough);

  // These are the two halves of Write, with room for a sink's own records between them. After a
  // failure of either or of the producer, the caller must Abort.
  absl::StatusOr<kafka::Producer*> Begin(const Lease& lease, absl::Span<const Position> from);
  absl::Status Commit(const LedgerUpdate& update);
  // Ends the lease too: a producer that has failed may have been fenced without hearing of it.
  void Abort();
  // Gives the last lease a new producer, unless someone else has claimed. It has a new ID, since
  // taking the old one again would undo a rival's fence.
  absl::Status Renew();
  // From the next Begin on, no batch of several records is larger.
  void LimitBatches(int64_t bytes) { max_batch_bytes_ = std::min(max_batch_bytes_, bytes); }

  absl::StatusOr<kafka::Admin*> admin() { return admin_.Get(); }
  // Makes the current call, and every later one, fail soon. Any thread may call it.
  void Interrupt() { interrupted_ = true; }

 private:
  // Returns null if the topic does not exist.
  absl::StatusOr<kafka::Admin*> FindTopic();
  absl::Status CheckSettings(const kafka::TopicSettings& settings) const;
  absl::Status CheckNeverClaimed() const;
  absl::Status PrepareTopic();
  absl::Status NeedsTopic(std::string_view problem) const;
  absl::StatusOr<bool> FollowState(Edge edge, absl::Duration patience);
  absl::StatusOr<std::vector<ChunkRef>> IndexedChunks(absl::Span<const Partition> partitions) const;
  absl::StatusOr<bool> FollowChunks(kafka::Admin& admin, Edge edge, absl::Duration patience);
  absl::Status AwaitTransactions(absl::FunctionRef<absl::StatusOr<bool>(absl::Duration)> follow);
  absl::StatusOr<std::optional<LedgerState>> Snapshot() const;

  absl::StatusOr<kafka::Admin*> FollowLetters();
  void DropIdleLetterIndex();

  absl::StatusOr<Lease> TryClaim(const ClaimRequest& request);
  absl::Status Announce(const ClaimRequest& request, const ledger_rows::Writer& writer,
                        bool is_first);
  absl::StatusOr<bool> FenceRivals(const ledger_rows::Writer& writer, bool only_own,
                                   std::set<std::string>& fenced);
  absl::StatusOr<Lease> TakeOwnership(const ClaimRequest& request,
                                      const std::set<std::string>& fenced);
  absl::StatusOr<std::unique_ptr<kafka::Producer>> MakeProducer(std::string_view id);
  absl::Status Put(const ledger_rows::Row& row) {
    return state_table_.Put(*producer_, row.key, row.value);
  }

  const kafka::Properties properties_;
  const LedgerConfig config_;
  const Log log_;
  const std::string topic_;
  std::atomic<bool> interrupted_ = false;
  kafka::LazyAdmin admin_;

  std::optional<std::string> topic_id_;
  // Apart, so that reading the positions reads no IDs, and loading the IDs no dead letters.
  KafkaTable state_table_;
  KafkaTable chunk_table_;
  KafkaTable letter_table_;
  absl::Time chunks_followed_at_;
  absl::Time letters_scanned_at_;
  ledger_rows::State state_;

  int64_t max_batch_bytes_ = kafka::kUsualBatchBytes;
  std::unique_ptr<kafka::Producer> producer_;  // Set while the last claim may still hold.
  std::string writer_id_;
  std::string retired_id_;  // Our last, if it is known to have ended its transactions.
  ClaimRequest claim_;
  std::map<Partition, NextOffset> held_;
};

}  // namespace oncesink
