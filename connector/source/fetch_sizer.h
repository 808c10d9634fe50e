#pragma once

#include <cstdint>
#include <optional>

namespace oncesink {

// Kafka bounds a fetch by its compressed size, and librdkafka expands all of it at once: a megabyte
// of repetitive values becomes gigabytes. So fetches start small, and follow the measured
// expansion.
class FetchSizer {
 public:
  static constexpr int64_t kSmallest = 8 << 10;
  static constexpr int64_t kLargest = 1 << 20;
  // What one fetch should expand to, at most.
  static constexpr int64_t kBudget = 16 << 20;

  // Running totals since the last change of size.
  struct Traffic {
    int64_t fetches = 0;
    int64_t sent_bytes = 0;
    int64_t expanded_bytes = 0;
  };

  int64_t size() const { return size_; }

  // Returns whether there is enough new traffic for Observe to judge.
  bool IsDue(int64_t fetches) const { return fetches - judged_.fetches >= kFetchesPerSample; }
  // Returns whether the size has changed, which starts the totals anew.
  bool Observe(const Traffic& traffic);
  void Restart() { judged_ = {}; }

 private:
  static constexpr int64_t kFetchesPerSample = 8;

  int64_t size_ = kSmallest;
  Traffic judged_;
};

}  // namespace oncesink
