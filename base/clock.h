#pragma once

#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace oncesink {

// Tells the time. Tests pass one that they control. It is thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;

  // Returns the time of day, which is stored and compared with other machines'. It may jump.
  virtual absl::Time Wall() const = 0;
  // Returns the time since some moment, for timers. It never goes back.
  virtual absl::Duration Steady() const = 0;
};

// The machine's own clocks.
class SystemClock final : public Clock {
 public:
  absl::Time Wall() const override { return absl::Now(); }
  absl::Duration Steady() const override {
    return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
  }
};

}  // namespace oncesink
