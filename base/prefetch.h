#pragma once

#include <algorithm>
#include <cstddef>

namespace oncesink {

// Starts to bring the first few cache lines of something to this core.
inline void Prefetch(const void* data, size_t size) {
  constexpr size_t kLine = 64;
  for (size_t at = 0; at < std::min(size, 6 * kLine); at += kLine)
    __builtin_prefetch(static_cast<const char*>(data) + at);
}

}  // namespace oncesink
