#include "connector/cluster/cluster_state.h"

#include <algorithm>

#include "connector/identity.h"

namespace oncesink::cluster {
namespace {

constexpr absl::Duration kFollowInterval = absl::Milliseconds(250);
constexpr absl::Duration kReportInterval = absl::Seconds(2);
constexpr absl::Duration kDeadAfter = absl::Seconds(15);
constexpr absl::Duration kSurelyAliveFor = absl::Seconds(10);
constexpr absl::Duration kEraseAfter = absl::Minutes(10);
constexpr absl::Duration kLongestPosting = absl::Seconds(20);
constexpr absl::Duration kLongestClose = absl::Milliseconds(700);

bool HaveSameStates(const WorkerReport& a, const WorkerReport& b) {
  return std::ranges::equal(a.connectors, b.connectors, [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.state == y.second.state;
  });
}

}  // namespace

void DesiredState::Apply(const Row& row) {
  if (const auto* config = std::get_if<ConfigRow>(&row)) {
    if (config->json) {
      configs[config->connector] = *config->json;
      revisions[config->connector] = config->revision;
    } else {
      configs.erase(config->connector);
      revisions.erase(config->connector);
    }
  } else if (const auto* state = std::get_if<TargetRow>(&row)) {
    if (state->target != Target::kRunning) {
      targets[state->connector] = state->target;
    } else {
      targets.erase(state->connector);
    }
    if (state->deleted) {
      deleted[state->connector] = *state->deleted;
    } else {
      deleted.erase(state->connector);
    }
  }
}

absl::StatusOr<DesiredState> ReadDesiredState(const WorkerConfig& config) {
  DesiredState desired_state;
  SharedTopic topic(config);
  const absl::StatusOr<SharedTopic::Reading> reading = topic.Read();
  if (absl::IsNotFound(reading.status())) return desired_state;
  RETURN_IF_ERROR(At("the cluster's topic " + topic.name(), reading.status()));
  for (const Row& row : reading->rows) desired_state.Apply(row);
  return desired_state;
}

absl::Status ForgetDeleted(const WorkerConfig& config, const std::string& connector) {
  // The row may be that of a new connector by now.
  ASSIGN_OR_RETURN(const DesiredState desired_state, ReadDesiredState(config));
  if (!desired_state.deleted.contains(connector)) return absl::OkStatus();
  SharedTopic topic(config);
  return At("the cluster's topic " + topic.name(), topic.Write({TargetRow{connector}}));
}

ClusterState::ClusterState(const WorkerConfig& config)
    : id_(NewIdentity("worker").owner),
      topic_(config.cluster.empty() ? nullptr : std::make_unique<SharedTopic>(config)) {
  if (is_shared()) {
    thread_ = std::jthread([this] { Follow(); });
  } else {
    desired_state_ = std::make_shared<DesiredState>();
  }
}

void ClusterState::Close() {
  if (!is_shared()) return;
  const absl::MutexLock lock(mutex_);
  closing_ = has_urgent_work_ = true;
  mutex_.AwaitWithTimeout(absl::Condition(&closed_), kLongestClose);
  topic_->Interrupt();
}

absl::Status ClusterState::Sync(absl::Duration patience) {
  if (!is_shared()) return absl::OkStatus();
  const absl::MutexLock lock(mutex_);
  // Waiting out an outage would only make each request slow.
  RETURN_IF_ERROR(problem_);
  const auto has_ended = [this, round = rounds_begun_ + 1]()
                             ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return rounds_ended_ >= round; };
  has_urgent_work_ = true;
  if (mutex_.AwaitWithTimeout(absl::Condition(&has_ended), patience)) return problem_;
  return Unavailable("Kafka has not answered about the cluster's topic ", topic_->name());
}

absl::Status ClusterState::Post(std::vector<Row> rows) {
  const absl::MutexLock lock(mutex_);
  if (!is_shared()) {
    Apply({std::move(rows)});
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(problem_);
  const auto posting = postings_.emplace_back(std::make_shared<Posting>(std::move(rows)));
  const auto is_done = [&] { return posting->result.has_value(); };
  has_urgent_work_ = true;
  mutex_.AwaitWithTimeout(absl::Condition(&is_done), kLongestPosting);
  if (std::erase(postings_, posting) > 0)
    return Unavailable("Kafka has not answered about the cluster's topic ", topic_->name());
  const absl::Status result = posting->result.value_or(Unavailable("Kafka has not answered"));
  return result.ok() ? result : ReplyLost(result.message(), "; the change may have been stored");
}

void ClusterState::Follow() {
  for (bool is_last = false; !is_last;) {
    std::vector<std::shared_ptr<Posting>> postings;
    std::vector<Row> rows;
    std::optional<absl::Time> reported_at;
    {
      const absl::MutexLock lock(mutex_);
      if (rounds_begun_ > 0)
        mutex_.AwaitWithTimeout(absl::Condition(&has_urgent_work_), kFollowInterval);
      has_urgent_work_ = false;
      is_last = closing_;
      ++rounds_begun_;
      postings.swap(postings_);
      for (const auto& posting : postings) rows.append_range(posting->rows);
      const std::vector<Row> due = DueRows();
      if (!due.empty()) reported_at = absl::Now();
      rows.append_range(due);
    }
    const absl::Status status = At("the cluster's topic " + topic_->name(), Exchange(rows));

    const absl::MutexLock lock(mutex_);
    if (!status.ok() && problem_.ok() && !closing_)
      Log().Warning(status.message(),
                    desired_state_ ? "; connectors go on as they are" : "; connectors wait for it");
    if (status.ok() && !problem_.ok()) Log().Info("following the cluster's topic again");
    problem_ = status.ok() ? status : Unavailable(status.message());
    if (absl::Now() - reported_at_ > kSurelyAliveFor) silent_until_ = absl::Now();
    if (status.ok() && reported_at) reported_at_ = *reported_at;
    for (const auto& posting : postings) posting->result = status;
    rounds_ended_ = rounds_begun_;
    closed_ = is_last;
  }
}

absl::Status ClusterState::Exchange(absl::Span<const Row> rows) {
  if (!std::exchange(is_prepared_, false)) {
    // After a failure the log may be another one.
    topic_->Rewind();
    RETURN_IF_ERROR(topic_->Prepare());
  }
  if (!rows.empty()) RETURN_IF_ERROR(topic_->Write(rows));
  ASSIGN_OR_RETURN(SharedTopic::Reading reading, topic_->Read());
  if (reading.topic_id != topic_id_ && desired_state() != nullptr)
    RETURN_IF_ERROR(PostAgain(reading));
  topic_id_ = reading.topic_id;
  is_prepared_ = true;
  const absl::MutexLock lock(mutex_);
  Apply(reading);
  return absl::OkStatus();
}

// The topic has been deleted and made anew, and running workers hold the last copy of its rows.
absl::Status ClusterState::PostAgain(SharedTopic::Reading& reading) {
  DesiredState found;
  for (const Row& row : reading.rows) found.Apply(row);
  const std::shared_ptr<const DesiredState> held = desired_state();
  std::vector<Row> lost;
  for (const auto& [name, target] : held->targets) {
    if (!found.targets.contains(name)) lost.emplace_back(TargetRow{name, target});
  }
  for (const auto& [name, json] : held->configs) {
    if (!found.configs.contains(name))
      lost.emplace_back(ConfigRow{name, json, held->revisions.at(name)});
  }
  for (const auto& [name, deleted] : held->deleted) {
    if (!found.configs.contains(name) && !found.deleted.contains(name))
      lost.emplace_back(TargetRow{.connector = name, .deleted = deleted});
  }
  Log().Warning("the cluster's topic ", topic_->name(),
                " is a new one; storing the connectors in it again");
  reading.rows.append_range(lost);
  return topic_->Write(lost);
}

std::vector<Row> ClusterState::DueRows() {
  if (closing_) return {WorkerRow{id_}};
  const absl::Time now = absl::Now();
  // During an outage a report is due in each round, so that a reading alone does not end it.
  if (desired_state_ == nullptr || (now < report_due_at_ && problem_.ok())) return {};
  report_due_at_ = now + kReportInterval;
  std::vector<Row> rows = {WorkerRow{id_, own_, now, wants_turn_}};
  for (const auto& [id, peer] : peers_) {
    if (now - peer.heard_at > kEraseAfter) rows.emplace_back(WorkerRow{id});
  }
  return rows;
}

void ClusterState::Apply(const SharedTopic::Reading& reading) {
  std::optional<DesiredState> changed;
  if (reading.is_from_the_start) {
    changed.emplace();
    peers_.clear();
  }
  for (size_t i = 0; i < reading.rows.size(); ++i) {
    const Row& row = reading.rows[i];
    const bool is_news = i >= reading.first_news;
    if (const auto* worker = std::get_if<WorkerRow>(&row)) {
      peers_.erase(worker->id);
      // Our own clock is the better one, where it can tell.
      if (worker->report && worker->id != id_)
        peers_[worker->id] = {*worker->report,
                              is_news ? absl::Now() : std::min(worker->written_at, absl::Now()),
                              worker->wants_turn};
    } else if (const auto* restart = std::get_if<RestartRow>(&row)) {
      if (is_news) restarts_.push_back(*restart);
    } else if (const auto* log = std::get_if<LogLevelRow>(&row)) {
      if (is_news) SetLogLevel(log->level);
    } else {
      if (!changed) changed = *desired_state_;
      changed->Apply(row);
    }
  }
  if (changed) desired_state_ = std::make_shared<DesiredState>(*std::move(changed));
}

absl::Status ClusterState::problem() const {
  const absl::MutexLock lock(mutex_);
  return problem_;
}

std::shared_ptr<const DesiredState> ClusterState::desired_state() const {
  const absl::MutexLock lock(mutex_);
  return desired_state_;
}

std::vector<RestartRow> ClusterState::TakeRestarts() {
  const absl::MutexLock lock(mutex_);
  return std::exchange(restarts_, {});
}

void ClusterState::SetWantsTurn(bool wants_turn) {
  const absl::MutexLock lock(mutex_);
  if (std::exchange(wants_turn_, wants_turn) == wants_turn) return;
  report_due_at_ = absl::InfinitePast();
  has_urgent_work_ = true;
}

std::optional<std::string> ClusterState::FirstRival() const {
  const absl::MutexLock lock(mutex_);
  for (const auto& [id, peer] : peers_) {
    if (peer.wants_turn && absl::Now() - peer.heard_at <= kDeadAfter) return id;
  }
  return std::nullopt;
}

bool ClusterState::WasSilentSince(absl::Time time) const {
  const absl::MutexLock lock(mutex_);
  return is_shared() && (silent_until_ > time || absl::Now() - reported_at_ > kSurelyAliveFor);
}

void ClusterState::Publish(WorkerReport report) {
  const absl::MutexLock lock(mutex_);
  if (!HaveSameStates(report, own_)) report_due_at_ = absl::InfinitePast();
  own_ = std::move(report);
}

WorkerReport ClusterState::own_report() const {
  const absl::MutexLock lock(mutex_);
  return own_;
}

std::vector<WorkerReport> ClusterState::reports() const {
  const absl::MutexLock lock(mutex_);
  // A worker that has started again has the name of the one that was killed.
  std::map<std::string, const Peer*> newest;
  for (const auto& [id, peer] : peers_) {
    const bool is_ours = peer.report.name == own_.name && peer.heard_at < started_at_;
    if (absl::Now() - peer.heard_at > kDeadAfter || is_ours) continue;
    const Peer*& known = newest[peer.report.name];
    if (known == nullptr || known->heard_at < peer.heard_at) known = &peer;
  }
  std::vector<WorkerReport> all = {own_};
  for (const auto& [name, peer] : newest) all.push_back(peer->report);
  std::ranges::stable_sort(all, {}, &WorkerReport::name);
  return all;
}

}  // namespace oncesink::cluster
