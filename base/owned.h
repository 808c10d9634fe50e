#pragma once

#include <memory>

namespace oncesink {

template <auto kDestroy>
struct Destroyer {
  template <typename T>
  void operator()(T* handle) const {
    kDestroy(handle);
  }
};

// A C library's handle, and the function that frees it.
template <typename T, auto kDestroy>
using Owned = std::unique_ptr<T, Destroyer<kDestroy>>;

}  // namespace oncesink
