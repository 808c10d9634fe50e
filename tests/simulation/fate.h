#pragma once

#include <cstdint>
#include <functional>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/clock.h"

namespace oncesink::simulation {

// The one clock and the one source of chance.
class Fate {
 public:
  Fate(uint64_t seed, bool narrates) : random_(seed), narrates_(narrates) {}

  // The standard's distributions differ between libraries, and a seed must not.
  int64_t Below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  bool OneIn(int64_t times) { return Below(times) == 0; }
  absl::Duration UpTo(absl::Duration most) {
    return absl::Milliseconds(Below(absl::ToInt64Milliseconds(most) + 1));
  }
  // Never once all has healed.
  bool Strikes(int64_t one_in) { return is_hostile && OneIn(one_in * mildness); }

  template <typename... Parts>
  void Tell(const Parts&... parts) const {
    if (narrates_)
      absl::FPrintF(stderr, "%9.3f  %s\n", absl::ToDoubleSeconds(now), absl::StrCat(parts...));
  }

  absl::Duration now;
  bool is_hostile = true;
  int64_t mildness = 1;

 private:
  std::mt19937_64 random_;
  const bool narrates_;
};

inline constexpr absl::Time kEpoch = absl::FromUnixSeconds(1'700'000'000);

// A worker or a command, as its servers and its own clock see it.
struct Process final : Clock {
  Process(Fate& of, std::string called) : fate(of), name(std::move(called)) {}

  absl::Time Wall() const override { return kEpoch + fate.now + skew; }
  absl::Duration Steady() const override { return fate.now; }

  Fate& fate;
  const std::string name;
  absl::Duration skew;
  bool is_dead = false;  // It may still be inside a call, but nothing that it does has an effect.
  // Called wherever a real one could be frozen or killed in the middle of its work.
  std::function<void()> may_be_stopped = [] {};
  // Lets a little time pass while one of its threads is blocked. Returns false if it cannot.
  std::function<bool()> wait = [] { return false; };
};

}  // namespace oncesink::simulation
