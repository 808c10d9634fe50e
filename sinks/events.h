#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/synchronization/mutex.h"

namespace oncesink {

// Counts what only a sink can see, for the metrics. All sinks of one config share it. It is
// thread-safe.
class SinkEvents {
 public:
  using Totals = std::map<std::string, int64_t>;

  // Adding 0 makes an event show before it first happens.
  void Add(std::string_view event, int64_t count = 1) {
    const absl::MutexLock lock(mutex_);
    totals_[std::string(event)] += count;
  }

  Totals totals() const {
    const absl::MutexLock lock(mutex_);
    return totals_;
  }

 private:
  mutable absl::Mutex mutex_;
  Totals totals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace oncesink
