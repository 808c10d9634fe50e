#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace oncesink {

inline constexpr size_t kCacheLine = 64;

// Starts to bring the first few cache lines of something to this core.
inline void Prefetch(const void* data, size_t size) {
  for (size_t at = 0; at < std::min(size, 6 * kCacheLine); at += kCacheLine)
    __builtin_prefetch(static_cast<const char*>(data) + at);
}

// Does the same for the memory `distance` past `data`, which will soon be written. It need not be
// allocated.
inline void PrefetchForWriting(const void* data, size_t distance, size_t size) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(data) + distance;
  for (size_t at = 0; at < std::min(size, 6 * kCacheLine); at += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const void*>(start + at), 1);  // NOLINT(*-int-to-ptr)
}

}  // namespace oncesink
