#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>

#include "absl/log/check.h"

namespace oncesink {

// Takes large arrays straight from the kernel. On the heap, tables that keep changing their size
// would leave holes, and what expires would never be given back.
template <typename T>
struct Pages {
  using value_type = T;
  static constexpr size_t kFewest = (64 << 10) / sizeof(T);

  T* allocate(size_t count) {
    if (count < kFewest) return std::allocator<T>().allocate(count);
    void* pages = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    PCHECK(pages != MAP_FAILED) << "out of memory; lower dedup.max_memory";
    return static_cast<T*>(pages);
  }

  void deallocate(T* array, size_t count) {
    if (count < kFewest) return std::allocator<T>().deallocate(array, count);
    munmap(array, count * sizeof(T));
  }

  friend bool operator==(const Pages&, const Pages&) = default;
};

}  // namespace oncesink
