#pragma once

#include <memory>
#include <vector>

#include "base/clock.h"
#include "connector/config.h"
#include "connector/source/source.h"
#include "connector/task/executor.h"
#include "dedup/scope.h"

namespace oncesink {

// The connector's topics and where they end.
struct Survey {
  std::vector<Topic> topics;
  LogEnds log;  // Has no ends if a leader could not be asked.
};

// Looks at the cluster every second, without blocking. Used by one thread at a time.
class Surveyor {
 public:
  static constexpr absl::Duration kInterval = absl::Seconds(1);

  Surveyor(const ConnectorConfig& config, Cluster& cluster, Executor& executor, const Clock& clock)
      : config_(config), cluster_(cluster), clock_(clock), job_(executor) {}

  // Returns whether there is a new survey. Problems are logged, and tried again.
  bool Poll();

  // Null before the first.
  const std::shared_ptr<const Survey>& latest() const { return latest_; }
  // Why there is nothing, or less than the config asks for, to read.
  const std::string& problem() const { return problem_; }

 private:
  absl::StatusOr<Survey> Take();
  std::string Missing(const Survey& survey) const;
  void Report(std::string problem);

  const ConnectorConfig& config_;
  Cluster& cluster_;
  const Clock& clock_;
  Job<absl::StatusOr<Survey>> job_;
  absl::Duration due_ = -absl::InfiniteDuration();
  std::shared_ptr<const Survey> latest_;
  std::string problem_;
  absl::Duration reported_at_;

  // Only the job touches these.
  std::vector<std::string> wanted_;
  absl::Duration listing_due_ = -absl::InfiniteDuration();
};

}  // namespace oncesink
