#pragma once

#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace oncesink {

// Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;

  // The time of day, which is stored and compared with other machines'. It may jump.
  virtual absl::Time Wall() const = 0;
  // The time since some moment, for timers. It never goes back.
  virtual absl::Duration Steady() const = 0;
};

class SystemClock final : public Clock {
 public:
  absl::Time Wall() const override { return absl::Now(); }
  absl::Duration Steady() const override {
    return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
  }
};

}  // namespace oncesink
