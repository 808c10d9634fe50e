#pragma once

#include <memory>
#include <vector>

#include "base/clock.h"
#include "connector/config.h"
#include "connector/source/source.h"
#include "connector/task/executor.h"
#include "connector/task/unread.h"
#include "dedup/scope.h"

namespace oncesink {

// The connector's topics and where they end.
struct Survey {
  // What the task subscribes to, in order. The unread topics are among them, so that workers with
  // different lists agree on the anchor of their scope.
  std::vector<Topic> subscription() const;

  std::vector<Topic> topics;
  LogEnds log;  // Has no ends if a leader could not be asked.
  UnreadLogs unread;
  bool members_subscribe_alike = true;
};

// Looks at the cluster every second, without blocking. Used by one thread at a time.
class Surveyor {
 public:
  static constexpr absl::Duration kInterval = absl::Seconds(1);

  Surveyor(const ConnectorConfig& config, Cluster& cluster, Executor& executor, const Clock& clock)
      : config_(config), cluster_(cluster), clock_(clock), job_(executor) {}

  // Returns whether there is a new survey. Problems are logged, and tried again.
  bool Poll();

  // Later surveys cover these topics of the ledger too. Returns whether that is a change.
  bool WatchUnread(const std::vector<std::string>& names);
  // The next survey asks whether the group's members subscribe alike.
  void AskAboutGroup();
  // Whether the latest survey is older than one of those two calls.
  bool is_outdated() const { return answered_ != questions_.count; }

  // Null before the first.
  const std::shared_ptr<const Survey>& latest() const { return latest_; }
  // Why there is nothing, or less than the config asks for, to read.
  const std::string& problem() const { return problem_; }

 private:
  struct Questions {
    int64_t count = 0;
    int64_t about_group = 0;  // How often the group has been asked about.
    std::vector<std::string> unread;
  };

  void Outdate();
  absl::StatusOr<Survey> Take(const Questions& questions);
  UnreadLogs SurveyUnread(const std::vector<std::string>& names);
  std::string Missing(const Survey& survey) const;
  void Report(std::string problem);

  const ConnectorConfig& config_;
  Cluster& cluster_;
  const Clock& clock_;
  Job<absl::StatusOr<Survey>> job_;
  absl::Duration due_ = -absl::InfiniteDuration();
  Questions questions_;
  int64_t asked_ = 0;  // These two are counts of questions: the running job's and the latest's.
  int64_t answered_ = 0;
  std::shared_ptr<const Survey> latest_;
  std::string problem_;
  absl::Duration reported_at_;

  // Only the job touches these.
  std::vector<std::string> wanted_;
  absl::Duration listing_due_ = -absl::InfiniteDuration();
  std::vector<Topic> unread_topics_;
  absl::Duration unread_in_doubt_until_ = -absl::InfiniteDuration();
  int64_t group_answered_ = 0;
  bool members_subscribe_alike_ = true;
};

}  // namespace oncesink
