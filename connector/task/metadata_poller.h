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
struct Metadata {
  // Returns what the task subscribes to, in order. The unread topics are among them, so that
  // workers with different lists agree on the anchor of their scope.
  std::vector<Topic> subscription() const;

  std::vector<Topic> topics;
  LogEnds log;  // Has no ends if a leader could not be asked.
  UnreadLogs unread;
  bool members_subscribe_alike = true;
};

// Looks at the cluster every second, and less often while the answers stay the same. It never
// blocks. One thread at a time uses it.
class MetadataPoller {
 public:
  static constexpr absl::Duration kInterval = absl::Seconds(1);
  static constexpr absl::Duration kLongestInterval = absl::Seconds(10);

  MetadataPoller(const ConnectorConfig& config, Cluster& cluster, Executor& executor,
                 const Clock& clock)
      : config_(config), cluster_(cluster), clock_(clock), job_(executor) {}

  // Returns whether there is new metadata. Problems are logged, and tried again.
  bool Poll();

  // Returns whether the topics have stood still for so long that polls have slowed down.
  bool is_quiet() const { return interval_ > kInterval; }
  // Goes back to a poll every second, because something is about to change.
  void EndQuiet();

  // Later polls cover these topics of the ledger too. Returns whether that is a change.
  bool WatchUnread(const std::vector<std::string>& names);
  // The next poll asks whether the group's members subscribe alike.
  void AskAboutGroup();
  // Returns whether the latest poll is older than one of those two calls.
  bool is_outdated() const { return answered_ != questions_.count; }

  // It is null before the first poll has ended.
  const std::shared_ptr<const Metadata>& latest() const { return latest_; }
  // Returns why there is nothing, or less than the config asks for, to read.
  const std::string& problem() const { return problem_; }

 private:
  struct Questions {
    int64_t count = 0;
    int64_t about_group = 0;  // How often the group has been asked about.
    std::vector<std::string> unread;
  };

  void Outdate();
  void SlowDown();
  absl::StatusOr<Metadata> Take(const Questions& questions);
  UnreadLogs PollUnread(const std::vector<std::string>& names);
  std::string Missing(const Metadata& metadata) const;
  void Report(std::string problem);

  const ConnectorConfig& config_;
  Cluster& cluster_;
  const Clock& clock_;
  Job<absl::StatusOr<Metadata>> job_;
  absl::Duration due_ = -absl::InfiniteDuration();
  absl::Duration interval_ = kInterval;
  absl::Duration changed_at_ = clock_.Steady();
  Questions questions_;
  int64_t asked_ = 0;  // These two are counts of questions: the running job's and the latest's.
  int64_t answered_ = 0;
  std::shared_ptr<const Metadata> latest_;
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
