#pragma once

#include <deque>
#include <optional>

#include "absl/functional/function_ref.h"
#include "connector/task/batch_sizer.h"
#include "connector/task/flight.h"
#include "connector/task/overlap_limit.h"

namespace oncesink {

// A task's batches in flight. They are judged, and commit, in one order.
//
// A batch is judged against the windows and against what the batches before it are expected to
// deliver. It is encoded at once, and on a lane of its own it is written too. Only its commit waits
// until theirs have landed. If one of them has not gone as expected, it is rolled back and dropped,
// with all that came after it. Their records are still in the intake, and are judged again.
//
// It never waits for the sink. Only the task's thread uses it.
class Pipeline {
 public:
  // It is told of each commit, and of how long the sink took for it.
  using OnCommit = absl::FunctionRef<void(Receipt, absl::Duration)>;

  Pipeline(const ConnectorConfig& config, absl::Span<const Lane> lanes, const Clock& clock,
           Intake& intake, Windows& windows, Committer& committer);

  // Returns whether there is neither a batch in flight nor a failure to take.
  bool is_idle() const { return flights_.empty() && failure_.ok(); }

  // Returns how long until Add may be called. With `is_hurried`, no record waits for others.
  absl::Duration TimeUntilBatch(bool is_hurried) const;
  // Judges and encodes the next batch, and starts as much of it as may be started.
  void Add(bool is_hurried, absl::Duration deadline);

  // Takes note of the steps that have ended, and starts the next. Returns whether there were any.
  bool Advance(absl::Duration deadline, OnCommit on_commit);
  // Returns how long until Advance has something to do even if no step ends.
  absl::Duration TimeUntilCheck() const;

  // Drops all batches but one whose commit is under way.
  void Abandon();
  // Returns why a batch has failed, once all have landed. Only a claim can tell what is stored
  // then.
  absl::Status TakeFailure();

  BatchSizer& sizer() { return sizer_; }

 private:
  struct DueLane {
    size_t lane = 0;
    absl::Duration wait = absl::InfiniteDuration();
  };

  DueLane NextLane(bool is_hurried) const;
  absl::Duration TimeUntilDue(size_t lane, bool is_hurried) const;
  bool IsNextReady(const Flight& flight) const;
  const Flight* FlightOn(size_t lane) const;
  size_t limit() const { return std::min(sizer_.limit(), step_limit_); }
  Pending PeekNext(size_t lane, Lease& lease);
  absl::Status Prepare(Flight& flight);

  void Land(absl::Duration deadline, OnCommit on_commit);
  void OnFailedStep(size_t index, const absl::Status& cause);
  void GiveWay(size_t index);
  void ReportConflict(std::string_view cause);
  void DropFrom(size_t index) { kept_ = std::min(kept_, index); }
  bool StartSteps(size_t first, absl::Duration deadline);
  bool RemoveDropped();

  const ConnectorConfig& config_;
  const absl::Span<const Lane> lanes_;
  const Clock& clock_;
  Intake& intake_;
  Windows& windows_;
  Committer& committer_;

  std::deque<Flight> flights_;  // They are in the order of their turns.
  size_t kept_ = 0;             // The flights after so many are dropped, and on their way out.
  absl::Status failure_;
  int32_t next_turn_ = 0;
  size_t last_lane_ = 0;
  bool has_overlapped_ = false;  // A batch has been written ahead since the last time of quiet.

  BatchSizer sizer_;
  size_t step_limit_;  // The sink's encoding takes no more than about so many records.
  OverlapLimit overlap_;
  absl::Duration quiet_about_conflicts_until_ = -absl::InfiniteDuration();
  absl::Duration rest_until_ = -absl::InfiniteDuration();
};

}  // namespace oncesink
