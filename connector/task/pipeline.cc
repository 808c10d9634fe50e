#include "connector/task/pipeline.h"

#include <algorithm>
#include <limits>

namespace oncesink {
namespace {

using FlightState = Flight::State;

constexpr absl::Duration kLongestRest = absl::Seconds(1);
constexpr absl::Duration kConflictReportInterval = absl::Minutes(5);

// A planned sink ends each commit in time by itself, and one that stages keeps no transaction open.
// Held records are to be released together.
BatchSizer::Mode SizingFor(const ConnectorConfig& config) {
  return config.sink.unfinished || config.sink.stages || config.compact_every
             ? BatchSizer::Mode::kOnlyAfterFailures
             : BatchSizer::Mode::kByTime;
}

}  // namespace

Pipeline::Pipeline(const ConnectorConfig& config, absl::Span<const Lane> lanes, const Clock& clock,
                   Intake& intake, Windows& windows, Committer& committer)
    : config_(config),
      lanes_(lanes),
      clock_(clock),
      intake_(intake),
      windows_(windows),
      committer_(committer),
      sizer_(config.batch.max_records, SizingFor(config)),
      step_limit_(config.batch.max_records),
      overlap_(lanes.size()) {}

// Choosing the next batch.

absl::Duration Pipeline::TimeUntilBatch(bool is_hurried) const { return NextLane(is_hurried).wait; }

// The lanes take turns, so that none starves.
Pipeline::DueLane Pipeline::NextLane(bool is_hurried) const {
  DueLane next;
  const bool is_blocked = !failure_.ok() || kept_ < flights_.size() ||
                          (!flights_.empty() && !flights_.back().is_foreseeable());
  if (is_blocked || intake_.empty()) return next;
  for (size_t i = 1; i <= lanes_.size(); ++i) {
    const size_t lane = (last_lane_ + i) % lanes_.size();
    const absl::Duration wait = TimeUntilDue(lane, is_hurried);
    if (wait < next.wait) next = {lane, wait};
  }
  return next;
}

absl::Duration Pipeline::TimeUntilDue(size_t lane, bool is_hurried) const {
  if (const Flight* flight = FlightOn(lane))
    return IsNextReady(*flight) ? absl::ZeroDuration() : absl::InfiniteDuration();
  const LaneBuffers& buffers = intake_.lane(lane);
  if (buffers.empty()) return absl::InfiniteDuration();
  if (is_hurried || buffers.has_sealed() || buffers.is_full() || !intake_.failure().ok())
    return absl::ZeroDuration();
  const absl::Duration now = clock_.Steady();
  return std::max(buffers.TimeUntilFilled(now), rest_until_ - now);
}

// Returns whether to prepare a second batch for a lane. Only a full one is, or records that came
// later would wait for two commits. And only while no other lane is at work: that one's next batch
// would have to wait for both.
bool Pipeline::IsNextReady(const Flight& flight) const {
  if (flights_.size() > 1) return false;
  const LaneBuffers& buffers = intake_.lane(flight.lane());
  if (buffers.HasSealedAfter(flight.expected().size())) return true;
  // Reading stops once the other buffer is taken, and other lanes may still lack records.
  const bool may_end_early = lanes_.size() == 1 && !config_.compact_every;
  const bool has_enough =
      buffers.is_full() || (may_end_early && buffers.records_filled() >= limit());
  return has_enough && flight.expected().is_whole();
}

const Flight* Pipeline::FlightOn(size_t lane) const {
  const auto found = std::ranges::find(flights_, lane, &Flight::lane);
  return found != flights_.end() ? &*found : nullptr;
}

void Pipeline::Add(bool is_hurried, absl::Duration deadline) {
  if (flights_.empty()) {
    next_turn_ = 0;
    has_overlapped_ = false;
  }
  const size_t lane = last_lane_ = NextLane(is_hurried).lane;
  Lease lease = committer_.lease();
  const Pending pending = PeekNext(lane, lease);
  failure_ =
      Prepare(flights_.emplace_back(lanes_[lane], lane, std::move(lease), pending, committer_));
  if (failure_.ok()) ++kept_;
  StartSteps(0, deadline);
  RemoveDropped();
}

// Returns the lane's next records, and moves `lease` up to them.
Pending Pipeline::PeekNext(size_t lane, Lease& lease) {
  if (const Flight* before = FlightOn(lane)) {
    AdvanceAsExpected(before->batch(), before->expected(), lease);
    LaneBuffers& buffers = intake_.lane(lane);
    const size_t count = before->expected().size();
    // The few records that were read past the limit are not worth a commit of their own.
    const bool takes_all =
        !buffers.HasSealedAfter(count) && buffers.records_filled() <= limit() + limit() / 8;
    return buffers.PeekAfter(count, takes_all ? buffers.records_filled() : limit());
  }
  if (lane != 0 || !committer_.has_unfinished()) return intake_.lane(lane).Peek(limit());
  // A batch must hold all that is unfinished.
  intake_.TopUp();
  return intake_.lane(lane).Peek(std::numeric_limits<size_t>::max());
}

absl::Status Pipeline::Prepare(Flight& flight) {
  RETURN_IF_ERROR(windows_.Prepare(flight.batch().arrivals));
  std::vector<const Verdicts*> in_flight;
  in_flight.reserve(kept_);
  for (size_t i = 0; i < kept_; ++i) in_flight.push_back(&flights_[i].expected());
  JudgeRules rules = committer_.rules();
  rules.in_flight = in_flight;
  if (!in_flight.empty()) rules.rejects_in_a_row = in_flight.back()->rejects_in_a_row();
  std::optional<int32_t> turn;
  if (lanes_.size() > 1) turn = next_turn_++;
  RETURN_IF_ERROR(flight.JudgeAndEncode(rules, turn));

  // What the sink leaves is judged again, so it is offered little more than it takes. But
  // compaction must compare all that is held.
  if (!config_.compact_by.empty()) return absl::OkStatus();
  const size_t taken = flight.expected().size();
  if (taken < flight.batch().arrivals.size() && flight.is_foreseeable()) {
    step_limit_ = taken + taken / 8 + 1;
  } else if (taken >= step_limit_) {
    step_limit_ = std::min<size_t>(step_limit_ * 2, config_.batch.max_records);
  }
  return absl::OkStatus();
}

// Following those in flight.

bool Pipeline::Advance(absl::Duration deadline, OnCommit on_commit) {
  bool acted = false;
  for (size_t i = 0; i < flights_.size(); ++i) {
    const std::optional<absl::Status> status = flights_[i].Poll();
    if (status && !status->ok()) OnFailedStep(i, *status);
    acted |= status.has_value();
  }
  if (!flights_.empty() && flights_.front().state() == FlightState::kCommitted)
    Land(deadline, on_commit);
  acted |= StartSteps(0, deadline);
  return RemoveDropped() || acted;
}

void Pipeline::Land(absl::Duration deadline, OnCommit on_commit) {
  const Flight& flight = flights_.front();
  const Committed& committed = flight.committed();
  const Verdicts& verdicts = committed.verdicts;
  Receipt receipt = committer_.MoveLease(committed);
  receipt.read_since = flight.read_since();
  const bool ends_as_expected = verdicts.size() == flight.expected().size() &&
                                verdicts.is_whole() == flight.expected().is_whole() &&
                                verdicts.halt().ok() && !committed.delay;
  for (size_t i = 1; i < kept_; ++i) {
    if (!ends_as_expected || !flights_[i].expected().StandAfter(verdicts)) DropFrom(i);
    flights_[i].OnProgress();
  }
  // The sink works on the next batch while the windows take this one's IDs.
  StartSteps(1, deadline);
  committer_.RememberIds(committed.update);

  const absl::Duration now = clock_.Steady();
  const absl::Duration took = flight.time_in_sink();
  sizer_.OnCommit(verdicts.size(), took);
  overlap_.OnCommit(now);
  rest_until_ = now + std::min(committed.rest * lanes_.size(), kLongestRest);
  intake_.lane(flight.lane()).Release(verdicts.size(), verdicts.is_whole());
  flights_.pop_front();
  --kept_;
  on_commit(std::move(receipt), took);
}

void Pipeline::OnFailedStep(size_t index, const absl::Status& cause) {
  if (has_overlapped_ && IsContended(cause)) ReportConflict(cause.message());
  if (has_overlapped_) GiveWay(index);
  DropFrom(index);
  if (has_overlapped_ && IsContended(cause)) return;
  // The first batch's failure is the one that is surely not of our own making.
  if (index == 0 || failure_.ok()) failure_ = cause;
  if (index == 0) sizer_.OnFailure(cause, flights_[index].batch().arrivals.size());
}

void Pipeline::GiveWay(size_t index) {
  // Those that are dropped already have had the same conflict.
  if (index >= kept_) return;
  overlap_.OnConflict(std::min(kept_, overlap_.value()), clock_.Steady());
  DropFrom(index);
}

void Pipeline::ReportConflict(std::string_view cause) {
  if (clock_.Steady() < quiet_about_conflicts_until_) return;
  quiet_about_conflicts_until_ = clock_.Steady() + kConflictReportInterval;
  Log(config_.name).Info("a batch gives way, and fewer are written at once for a while: ", cause);
}

// The flight at `first` is the one whose turn it is.
bool Pipeline::StartSteps(size_t first, absl::Duration deadline) {
  bool acted = false;
  for (size_t i = first; i < kept_; ++i) {
    Flight& flight = flights_[i];
    if (flight.state() == FlightState::kBusy) continue;
    if (i == first) {
      if (flight.FollowRejects(committer_.rejects_in_a_row())) {
        flight.Commit(committer_.lease(), deadline);
      } else {
        DropFrom(i);
      }
    } else if (flight.state() == FlightState::kEncoded) {
      // Its lane is still taken, and a later batch that went ahead of it might only be in its way.
      if (i - first >= overlap_.value() || flight.lane() == flights_[first].lane()) break;
      has_overlapped_ = true;
      flight.WriteAhead(committer_.lease(), deadline);
    } else if (flight.is_overdue()) {
      ReportConflict("it has waited too long for its turn");
      GiveWay(i);
    } else if (flight.TimeUntilAsking() <= absl::ZeroDuration()) {
      flight.AskIfInTheWay();
    } else {
      continue;
    }
    acted = true;
  }
  return acted;
}

bool Pipeline::RemoveDropped() {
  bool acted = false;
  for (size_t i = kept_; i < flights_.size(); ++i) {
    if (flights_[i].state() != FlightState::kWritten) continue;
    flights_[i].Rollback();
    acted = true;
  }
  while (flights_.size() > kept_ && flights_.back().state() == FlightState::kEncoded) {
    intake_.lane(flights_.back().lane()).Unpeek();
    flights_.pop_back();
    acted = true;
  }
  return acted;
}

absl::Duration Pipeline::TimeUntilCheck() const {
  absl::Duration soonest = absl::InfiniteDuration();
  for (const Flight& flight : flights_) {
    if (flight.state() == FlightState::kWritten)
      soonest = std::min(soonest, flight.TimeUntilAsking());
  }
  return std::max(soonest, absl::ZeroDuration());
}

void Pipeline::Abandon() {
  DropFrom(!flights_.empty() && flights_.front().is_committing() ? 1 : 0);
}

absl::Status Pipeline::TakeFailure() {
  return flights_.empty() ? std::exchange(failure_, absl::OkStatus()) : absl::OkStatus();
}

}  // namespace oncesink
