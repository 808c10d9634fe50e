#include "connector/task/task.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/backoff.h"
#include "connector/source/log_places.h"

namespace oncesink {
namespace {

constexpr absl::Duration kLongestWait = absl::Milliseconds(50);
constexpr absl::Duration kGoOnAfterStop = absl::Seconds(1);
constexpr absl::Duration kLongestBackoff = absl::Seconds(5);
// Long enough for a rebalance, which often gives the same scopes back.
constexpr absl::Duration kKeepWindowsFor = absl::Seconds(60);
constexpr absl::Duration kFollowInterval = absl::Seconds(2);
// Meanwhile every owner is a standby, and should not load the others' scopes.
constexpr absl::Duration kRebalanceTakes = absl::Seconds(15);
constexpr int kRestPerFollowing = 10;  // A long list of chunks is asked for less often.
constexpr int kQuietFailuresToFollow = 2;
constexpr absl::Duration kRepeatWarningAfter = absl::Seconds(30);

std::string Summary(const Holding& holding) {
  constexpr size_t kMostNamed = 8;
  const auto named = absl::MakeConstSpan(holding.scopes).subspan(0, kMostNamed);
  const size_t others = holding.scopes.size() - named.size();
  return absl::StrCat(
      absl::StrJoin(named, ", ", [](std::string* out, const auto& scope) { *out += scope.name; }),
      others > 0 ? absl::StrCat(" and ", others, " more") : "");
}

std::string_view StandbyReason(absl::Span<const Partition> given) {
  // A rebalance is under way, or there are more tasks than partitions.
  if (given.empty()) return "standing by, with no partitions";
  return "standing by: one worker reads a whole dedup scope, and another has it. To spread the "
         "work, set dedup.scope to partition, if copies of a message share a Kafka key";
}

}  // namespace

Task::Task(const ConnectorConfig& config, const TaskIdentity& identity, const TaskIo& io)
    : config_(config),
      io_(io),
      log_(config.name),
      seed_(identity.seed),
      surveyor_(config, io.cluster, io.cluster_executor, io.clock),
      intake_(config, io.reader, io.schemas, io.clock),
      windows_(config, io.sink.ledger(), io.window_space),
      committer_(config, identity, io.cluster, io.sink, io.error_topic, io.schemas, io.clock,
                 windows_),
      job_(io.sink_executor),
      batch_limit_(config.batch.max_records) {}

bool Task::Step() {
  if (result_) return false;
  bool acted = fatal_.ok() && FollowKafka();
  if (const std::optional<absl::Status> status = job_.Take()) {
    Finish(*status);
    acted = true;
  }
  if (!job_.running()) acted |= StartWork();
  if (!is_reading_ || stopping_) return acted;
  acted |= intake_.Fill();
  if (!intake_.pause().message().empty()) NoteOutage(intake_.pause());
  return acted;
}

void Task::Stop() {
  if (!std::exchange(stopping_, true)) deadline_ = io_.clock.Steady() + kGoOnAfterStop;
}

absl::Duration Task::patience() const {
  const bool could_commit = phase_ == Phase::kRunning && !job_.running();
  return could_commit ? std::min(intake_.TimeUntilDue(), kLongestWait) : kLongestWait;
}

TaskStatus Task::status() const {
  using enum TaskStatus::State;
  TaskStatus status = {.problem = outage_since_ ? last_warning_ : surveyor_.problem(),
                       .tally = tally_,
                       .window = window_};
  status.state = result_                                         ? kStopped
                 : outage_since_ || !surveyor_.problem().empty() ? kRetrying
                 : phase_ == Phase::kRunning                     ? kRunning
                 : phase_ == Phase::kStandby                     ? kStandby
                 : phase_ == Phase::kLoading                     ? kLoading
                                                                 : kStarting;
  status.lag =
      phase_ == Phase::kStandby ? Lag() : lag_.lag(intake_.oldest_timestamp(), io_.clock.Wall());
  return status;
}

// Learning what to hold.

bool Task::FollowKafka() {
  const bool surveyed = surveyor_.Poll();
  tending_due_ |= surveyed;
  if (surveyed && drain_to_ == nullptr) drain_to_ = surveyor_.latest();
  if (surveyed) fatal_.Update(Resubscribe());
  if (surveyed) lag_.OnEnds(surveyor_.latest()->log.ends, io_.clock.Wall());

  absl::StatusOr<std::optional<std::vector<Partition>>> news = io_.group.Poll();
  fatal_.Update(news.status());
  const bool rebalanced = news.ok() && news->has_value();
  if (rebalanced) given_ = **std::move(news);
  if (!given_ || (!surveyed && !rebalanced)) return surveyed;

  const Survey& survey = *surveyor_.latest();
  const bool anchors_in_turn = config_.dedup.sharing() == ScopeKind::kTopic &&
                               io_.group.deals_in_turn() && survey.topics.size() > 1;
  // Such anchors come from the list of topics, so they hold only if every member has this list.
  if (rebalanced && anchors_in_turn && !given_->empty()) surveyor_.AskAboutGroup();
  Holding holding;
  if (!surveyor_.is_outdated()) {
    holding = HoldingFor(
        config_.dedup.sharing(), survey.topics,
        {survey.subscription(), *given_, anchors_in_turn && survey.members_subscribe_alike});
  }
  // After a rebalance even the same scopes may have had another owner in between.
  holding_changed_ |= rebalanced || holding != holding_;
  holding_ = std::move(holding);
  return true;
}

absl::Status Task::Resubscribe() {
  std::vector<std::string> topics = NamesOf(surveyor_.latest()->subscription());
  if (topics == subscribed_) return absl::OkStatus();
  if (topics.empty() && given_) given_->clear();
  const absl::Status status = io_.group.Subscribe(topics);
  if (status.ok()) subscribed_ = std::move(topics);
  // The next survey tries again.
  return OutcomeOf(status) == Outcome::kUnavailable ? absl::OkStatus() : status;
}

void Task::Regroup() {
  follow_at_ =
      std::max(follow_at_, io_.clock.Steady() + (has_claimed_ ? kRebalanceTakes : kFollowInterval));
  holding_changed_ = has_claimed_ = is_reading_ = drained_ = is_following_ = false;
  intake_.Start({});
  lag_ = {};
  const bool stands_by = given_ && holding_.scopes.empty() && !surveyor_.is_outdated();
  const std::string_view reason = stands_by ? StandbyReason(*given_) : "";
  if (reason != std::exchange(standby_reason_, reason) && !reason.empty()) log_.Info(reason);
  if (!holding_.scopes.empty()) {
    phase_ = Phase::kClaiming;
    given_at_ = io_.clock.Steady();
    return;
  }
  phase_ = stands_by ? Phase::kStandby : Phase::kJoining;
  forget_at_ = io_.clock.Steady() + kKeepWindowsFor;
  outage_since_.reset();
}

// Choosing the next call to the sink.

bool Task::StartWork() {
  if (holding_changed_) Regroup();
  if (phase_ == Phase::kRunning && committer_.owes_copies())
    return Start(Work::kCopy, [this] { return committer_.CopyLetters(); });
  if (!fatal_.ok() || (stopping_ && phase_ != Phase::kRunning)) {
    Leave(fatal_);
    return true;
  }
  switch (phase_) {
    case Phase::kJoining:
    case Phase::kStandby:
      return StandBy();
    case Phase::kClaiming:
      return io_.clock.Steady() >= retry_at_ &&
             Start(Work::kClaim, [this, holding = holding_, renew = has_claimed_] {
               return committer_.Claim(holding, renew);
             });
    case Phase::kLoading:
      return Start(Work::kLoad, [this] { return windows_.Load(); });
    case Phase::kRunning:
      return StartRunningWork();
  }
  std::unreachable();
}

bool Task::StandBy() {
  // With scope partition there is no telling what it will get, and a second task would only double
  // the windows of the first.
  const bool follows = config_.dedup.sharing() != ScopeKind::kPartition && config_.tasks == 1;
  if (!follows && io_.clock.Steady() >= forget_at_ && window_.bytes + window_.disk_bytes > 0) {
    return Start(Work::kFollow, [this] {
      windows_.Forget();
      return absl::OkStatus();
    });
  }
  if (!follows || phase_ != Phase::kStandby || io_.clock.Steady() < follow_at_ ||
      !surveyor_.problem().empty())
    return false;
  if (is_following_) return Start(Work::kFollow, [this] { return windows_.Load(); });
  return Start(Work::kFollow, [this, survey = surveyor_.latest()] -> absl::Status {
    ASSIGN_OR_RETURN(const std::optional<LedgerState> state, io_.sink.ledger().Read());
    return windows_.Adopt(AllScopes(config_.dedup.sharing(), survey->topics, state),
                          Windows::Role::kStandby);
  });
}

bool Task::IsCommitDue() {
  if (leaves_the_rest_) return false;
  if (draining_ && !drained_) drained_ = intake_.HasRead(drain_to_->log.ends);
  return stopping_ || drained_ ? !intake_.empty() : intake_.TimeUntilDue() == absl::ZeroDuration();
}

bool Task::IsReplayDue() const {
  if (!replayed_ || leaves_the_rest_ || !intake_.empty() || committer_.has_plan()) return false;
  // Once stopping, only requests that are under way are seen through.
  if (stopping_) return committer_.receipt().delay.has_value();
  return io_.clock.Steady() >= retry_at_;
}

bool Task::StartRunningWork() {
  const bool replay_due = IsReplayDue();
  const bool commit_due = replay_due || IsCommitDue();
  // They take turns, so that neither starves the other.
  if (tending_due_ && !stopping_ && !(commit_due && work_ == Work::kTend)) return StartTending();
  if (replay_due) {
    return Start(Work::kReplay, [this, limit = batch_limit_, deadline = deadline_] {
      return committer_.Replay(limit, deadline);
    });
  }
  if (commit_due) return StartCommit();
  if (stopping_) {
    // A run may be too short for any other chance to expire IDs.
    if (!std::exchange(tended_at_stop_, true)) return StartTending();
    Leave(absl::OkStatus());
    return true;
  }
  if (intake_.failure().ok()) return false;
  // The log's bounds explain a gap better than the reader can.
  return Start(
      Work::kDiagnose,
      [this, names = NamesOf(holding_.topics), failure = intake_.failure()] -> absl::Status {
        ASSIGN_OR_RETURN(const std::vector<Topic> topics, io_.cluster.Describe(names));
        RETURN_IF_ERROR(CheckAgainstLog(committer_.lease().positions, topics, io_.cluster));
        return failure;
      });
}

bool Task::StartCommit() {
  // A batch must hold the whole of the stored plan.
  const bool planned = committer_.has_plan();
  if (planned) intake_.TopUp();
  const Pending pending = intake_.Peek(planned ? std::numeric_limits<size_t>::max() : batch_limit_);
  return Start(Work::kCommit, [this, pending, deadline = deadline_] {
    return committer_.Commit(pending, deadline);
  });
}

bool Task::StartTending() {
  tending_due_ = false;
  Mirror();
  return Start(Work::kTend, [this, survey = surveyor_.latest()] {
    return committer_.Tend(survey->log, survey->unread);
  });
}

bool Task::Start(Work work, absl::AnyInvocable<absl::Status()> call) {
  work_ = work;
  work_began_ = io_.clock.Steady();
  job_.Start(std::move(call));
  return true;
}

// Acting on how it went.

void Task::Finish(const absl::Status& status) {
  window_ = windows_.status();
  if (work_ == Work::kFollow) return OnFollowed(status);
  // The scope's anchor may be on one of those topics, so the group must deal again first.
  if (work_ == Work::kClaim && surveyor_.WatchUnread(committer_.unread_topics())) {
    holding_ = {};
    holding_changed_ = true;
    return;
  }
  if (has_run_ && absl::IsPermissionDenied(status)) return Retry(status);
  // The batch itself may be what times out or deadlocks.
  if (!status.ok() && (work_ == Work::kCommit || work_ == Work::kReplay))
    batch_limit_ = std::max<size_t>(batch_limit_ / 2, 1);
  switch (OutcomeOf(status)) {
    case Outcome::kDone:
      return Succeed();
    case Outcome::kUnavailable:
    case Outcome::kReplyLost:  // The commit may have landed. Either way, the next claim tells.
      return Retry(status);
    case Outcome::kFenced:
      return Rejoin(status);
    case Outcome::kBadData:  // Not of any one record, or the sink would have rejected that.
    case Outcome::kNeedsOperator:
      if (work_ == Work::kCopy) phase_ = Phase::kClaiming;
      return fatal_.Update(status);
  }
}

// A standby that cannot follow can still take over, only slowly.
void Task::OnFollowed(const absl::Status& status) {
  const absl::Duration now = io_.clock.Steady();
  if (!is_following_) listed_in_ = now - work_began_;
  is_following_ = status.ok() && !windows_.is_loaded();
  if (is_following_) return;
  failures_to_follow_ = status.ok() ? 0 : failures_to_follow_ + 1;
  // At a first start, the ledger may be missing for a while.
  if (failures_to_follow_ > kQuietFailuresToFollow)
    log_.Warning("cannot keep the IDs ready for a takeover: ", config_.Explain(status));
  follow_at_ = now + std::max({kFollowInterval, listed_in_ * kRestPerFollowing,
                               Backoff(failures_to_follow_, absl::Minutes(5), seed_)});
}

void Task::Succeed() {
  switch (work_) {
    case Work::kClaim:
      has_run_ = has_claimed_ = true;
      lag_.OnPositions(committer_.lease().positions, io_.clock.Wall());
      lag_.OnEnds(surveyor_.latest()->log.ends, io_.clock.Wall());
      [[fallthrough]];
    case Work::kLoad:
      phase_ = Phase::kLoading;
      if (windows_.is_loaded() && !holding_changed_) BeginReading();
      return;
    case Work::kCommit:
      return OnCommitted();
    case Work::kReplay:
      return OnReplayed();
    case Work::kCopy:
      return;
    case Work::kTend:
      tending_due_ |= committer_.needs_tending();
      // Reading the ledger proves little while records wait that could not be written.
      if (!replayed_ && intake_.empty() && intake_.failure().ok() &&
          (lag_.records() == 0 || intake_.is_caught_up()))
        Recover();
      return;
    case Work::kDiagnose:
    case Work::kFollow:
      return;
  }
}

void Task::OnCommitted() {
  const Committer::Receipt& receipt = committer_.receipt();
  intake_.Release(receipt.records, receipt.whole);
  tally_.records += receipt.counts;
  if (receipt.records > 0 || receipt.whole)
    lag_.OnPositions(committer_.lease().positions, io_.clock.Wall());
  Heed(receipt);
}

void Task::OnReplayed() {
  const Committer::Receipt& receipt = committer_.receipt();
  tally_.replayed += receipt.counts;
  *replayed_ += receipt.counts;
  if (receipt.awaits_schema) retry_at_ = io_.clock.Steady() + kLongestWait;
  Heed(receipt);
  if (committer_.has_replays()) return;
  log_.Info("replayed ", replayed_->read(), " dead letters: written ", replayed_->written,
            ", duplicates ", replayed_->duplicates, ", filtered ", replayed_->filtered,
            ", rejected again ", replayed_->rejected);
  replayed_.reset();
  drained_ = false;
  if (!stopping_) intake_.Start(committer_.lease().positions);
}

void Task::Heed(const Committer::Receipt& receipt) {
  if (receipt.records > 0 || receipt.whole)
    tally_.AddCommit(io_.clock.Steady() - work_began_, io_.clock.Wall());
  batch_limit_ = std::min<size_t>(batch_limit_ + batch_limit_ / 4 + 1, config_.batch.max_records);
  fatal_.Update(receipt.halt);
  leaves_the_rest_ = receipt.delay && receipt.delay->is_final;
  if (!receipt.delay || receipt.delay->trouble.ok()) return Recover();
  // errors.retry_timeout is for a connector that stands still.
  if (receipt.records > 0) outage_since_.reset();
  ++tally_.retries;
  NoteOutage(receipt.delay->trouble);
}

void Task::BeginReading() {
  phase_ = Phase::kRunning;
  const std::vector<Position>& positions = committer_.lease().positions;
  if (!is_reading_) {
    const absl::Duration took = absl::Ceil(io_.clock.Steady() - given_at_, absl::Milliseconds(1));
    log_.Info("reading ", Summary(holding_), "; taking over took ", absl::FormatDuration(took));
  }
  // What is buffered is still right if the ledger stands where we last saw it.
  if (!is_reading_ || positions != before_claim_ || !intake_.failure().ok()) {
    const bool replays = committer_.has_replays();
    replayed_ = replays ? std::optional(Counts()) : std::nullopt;
    drained_ = false;
    intake_.Start(positions, replays ? Intake::Reach::kOnlyThePlan : Intake::Reach::kEverything);
  }
  before_claim_ = positions;
  is_reading_ = tending_due_ = true;
  mirrored_.clear();
}

void Task::Retry(const absl::Status& cause) {
  if (phase_ == Phase::kRunning) before_claim_ = committer_.lease().positions;
  phase_ = Phase::kClaiming;
  if (stopping_) return log_.Warning(cause.message(), "; what is not committed will be read again");
  ++tally_.retries;
  NoteOutage(cause);
  BackOff();
}

void Task::NoteOutage(const absl::Status& cause) {
  const absl::Duration now = io_.clock.Steady();
  if (!outage_since_) outage_since_ = now;
  if (now - *outage_since_ >= config_.retry_timeout)
    return fatal_.Update(NeedsOperator("gave up after errors.retry_timeout: ", cause.message()));
  if (cause.message() == last_warning_ && now - warned_at_ < kRepeatWarningAfter) return;
  last_warning_ = cause.message();
  warned_at_ = now;
  log_.Warning(config_.Explain(cause), OutcomeOf(cause) == Outcome::kReplyLost
                                           ? "; the ledger will tell what was stored"
                                           : "; retrying");
}

// Claiming at once would let a zombie duel with the owner. The group decides between them.
void Task::Rejoin(const absl::Status& cause) {
  if (holding_changed_) return;
  ++tally_.fences;
  log_.Warning("fenced: ", cause.message(), "; joining the group again");
  given_.reset();
  holding_ = {};
  holding_changed_ = true;
  subscribed_.clear();
  fatal_.Update(io_.group.Subscribe({}));
  if (!stopping_) fatal_.Update(Resubscribe());
  BackOff();
}

void Task::BackOff() {
  retry_at_ = io_.clock.Steady() + Backoff(++failures_, kLongestBackoff, seed_);
}

void Task::Recover() {
  if (!intake_.pause().message().empty()) return;
  if (outage_since_) {
    log_.Info("recovered after ",
              absl::FormatDuration(
                  absl::Trunc(io_.clock.Steady() - *outage_since_, absl::Milliseconds(100))));
  }
  outage_since_.reset();
  last_warning_.clear();
  failures_ = 0;
}

void Task::Mirror() {
  const std::vector<Position>& positions = committer_.lease().positions;
  if (positions == mirrored_) return;
  mirrored_ = positions;
  io_.group.Mirror(positions);
}

void Task::Leave(const absl::Status& result) {
  if (phase_ == Phase::kRunning) Mirror();
  is_reading_ = false;
  io_.group.Subscribe({}).IgnoreError();
  intake_.Start({});
  result_ = result;
}

}  // namespace oncesink
