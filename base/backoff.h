#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/hash.h"

namespace oncesink {

// Returns how long to wait after that many failures in a row: up to 100 ms after the first, and
// twice as long after each other. The jitter, of up to half, comes from `seed`.
inline absl::Duration Backoff(int failures, absl::Duration longest, std::string_view seed) {
  const absl::Duration full =
      std::min(absl::Milliseconds(100) * (1 << std::clamp(failures - 1, 0, 20)), longest);
  const auto jitter = static_cast<uint8_t>(StableHash(absl::StrCat(seed, failures))[0]);
  return full / 2 + full * jitter / 512;
}

}  // namespace oncesink
