#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "absl/synchronization/mutex.h"
#include "connector/api/context.h"

namespace oncesink::api {

// The status page, and the recent past that its charts show. It is thread-safe.
class Page {
 public:
  static constexpr absl::Duration kSampleInterval = absl::Seconds(1);

  explicit Page(const Context& context) : context_(context) {}

  void AddRoutes(Router& router);
  // Adds a point to each chart.
  void Sample();

 private:
  // Of all workers together.
  struct Point {
    absl::Time at;
    double read_rate = 0;
    double duplicate_rate = 0;
    std::optional<Lag> lag;
  };

  Answer Overview(const Request& request);
  Json HistoryOf(const std::string& name, size_t points);

  const Context& context_;
  absl::Mutex mutex_;
  std::map<std::string, std::deque<Point>> history_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace oncesink::api
