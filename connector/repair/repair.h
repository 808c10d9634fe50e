// Changes that an operator makes to a ledger. Each fences the workers that are running, which then
// join their group again and go on from the new state.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "connector/config.h"
#include "connector/identity.h"
#include "connector/repair/letter_query.h"
#include "connector/source/source.h"

namespace oncesink {

// What `offsets reset` has been asked to do.
struct ResetRequest {
  LogPlace to;
  std::optional<std::string> topic;
  std::optional<int32_t> partition;
  bool redeliver = false;  // Forget the IDs delivered from the new position on.
  bool keep_ids = false;
};

// What a reset would do to one partition.
struct ResetStep {
  Position from;
  NextOffset to{};
  std::string topic_id;
  bool recreated = false;
  int64_t deleted = 0;  // How many of the offsets passed over Kafka no longer has.

  bool goes_back() const { return !recreated && to < from.next; }
};

// Some dead letters. Those that are made later are not among them.
struct LetterChoice {
  bool Covers(const DeadLetter& letter) const;
  // Returns why a replay could deliver some of them twice. It is empty if it cannot.
  std::string Risk() const;

  LetterQuery query;
  // The letters lie in these. For a replay, no others do.
  std::map<Partition, std::vector<ReplayQueue::Run>> runs;
  std::optional<DeadLetter> mended;  // A replay first stores it in place of the one letter.
  int64_t count = 0;
  int64_t left_over = 0;  // So many more match, but a position has no room for their marks.
  int64_t newest_ms = 0;
  // Those of which nobody can tell whether they have taken effect since.
  int64_t past_ttl = 0;
  int64_t read_again = 0;
};

// Makes those changes to one connector's ledger. Every call blocks.
class Repair {
 public:
  Repair(const ConnectorConfig& config, Cluster& cluster, Ledger& ledger);
  Repair(const ConnectorConfig& config, Cluster& cluster, Ledger& ledger, const Clock& clock,
         TaskIdentity identity)
      : config_(config),
        cluster_(cluster),
        ledger_(ledger),
        clock_(clock),
        identity_(std::move(identity)) {}

  // It changes nothing. Bad data means that the request is wrong.
  absl::StatusOr<std::vector<ResetStep>> PlanReset(const ResetRequest& request);
  absl::Status Reset(const ResetRequest& request, absl::Span<const ResetStep> plan);

  // Makes a dead letter of the record that is next in its partition.
  absl::Status SkipRecord(const RecordPlace& place, Reader& reader);

  enum class Purpose { kReplay, kPurge };
  // These two change nothing. The second returns the letter as it is with this value.
  absl::StatusOr<LetterChoice> ChooseLetters(const LetterQuery& query, Purpose purpose);
  absl::StatusOr<DeadLetter> PlanMending(const RecordPlace& place, std::string value);
  // Marks them. Their partitions' owners then try them before any new record.
  absl::Status Replay(const LetterChoice& choice);
  absl::Status Purge(const LetterChoice& choice);

  // Fails while a worker runs the connector. It changes nothing.
  absl::Status CheckRetired();
  // Does the same, but gives workers that have just been told to stop the time to leave.
  absl::Status AwaitRetired();
  absl::Status DeleteLedger();

  // Returns the positions of a topic that the connector no longer reads. It changes nothing.
  absl::StatusOr<std::vector<Position>> PlanRetirement(const std::string& topic);
  // From then on the topic holds nothing up. IDs that no other topic shares are deleted.
  absl::Status RetireTopic(const std::string& topic);

  // Empties the window, and accepts the config's dedup.id and scope.
  absl::Status ForgetIds();

  // Counts the records in requests that may have been sent. It changes nothing.
  absl::StatusOr<int64_t> CountInDoubt();
  // Gives up those requests, so that their records get new ones, with new keys.
  absl::Status Replan();

 private:
  std::string Unique() { return absl::StrCat(identity_.seed, "/", uniques_made_++); }
  static absl::Status NotALetter(const RecordPlace& place);
  absl::StatusOr<LedgerState> RequireLedger();
  absl::StatusOr<Lease> ClaimAll(bool forget_ids);
  absl::Status Amend(absl::FunctionRef<absl::StatusOr<LedgerUpdate>(const Lease&)> make);
  absl::Status FitPlan(Position& position);
  absl::Status ForgetFrom(const Partition& partition, NextOffset from, LedgerUpdate& update);

  const ConnectorConfig& config_;
  Cluster& cluster_;
  Ledger& ledger_;
  const Clock& clock_;
  const TaskIdentity identity_;
  uint64_t uniques_made_ = 0;
};

// Returns what a mended letter would do, as Sink::Preview does. It is bad data if that is nothing.
absl::StatusOr<std::string> PreviewMended(const ConnectorConfig& config, const DeadLetter& letter,
                                          Sink& sink);

}  // namespace oncesink
