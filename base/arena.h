#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/types/span.h"

namespace oncesink {

// Memory that is handed out in pieces and taken back all at once. One thread at a time uses it.
class Arena {
 public:
  // Every piece may be read this far past its end, as SIMD parsers do.
  static constexpr size_t kPadding = 64;

  std::string_view Copy(std::string_view bytes) {
    char* to = Allocate(bytes.size());
    bytes.copy(to, bytes.size());
    return {to, bytes.size()};
  }

  template <typename T>
    requires std::is_trivially_destructible_v<T>
  absl::Span<T> CopyAll(absl::Span<const T> items) {
    T* to = reinterpret_cast<T*>(Allocate(items.size() * sizeof(T)));
    std::uninitialized_copy(items.begin(), items.end(), to);
    return {to, items.size()};
  }

  template <typename T>
    requires std::is_trivially_destructible_v<T>
  absl::Span<T> Make(size_t count) {
    T* items = reinterpret_cast<T*>(Allocate(count * sizeof(T)));
    std::uninitialized_value_construct_n(items, count);
    return {items, count};
  }

  // Keeps something alive that the pieces point into.
  template <typename T>
  void Hold(const std::shared_ptr<T>& owner) {
    if (!held_.contains(owner.get())) held_.emplace(owner.get(), owner);
  }

  // Counts bytes that pieces share, and that take room once they are written out.
  void Charge(size_t bytes) { bytes_used_ += bytes; }
  size_t bytes_used() const { return bytes_used_; }

  // Keeps the blocks, which the next round would ask the system for again.
  void Clear();

 private:
  char* Allocate(size_t size);

  std::vector<std::unique_ptr<char[]>> blocks_;
  std::vector<std::unique_ptr<char[]>> oversized_;
  std::map<const void*, std::shared_ptr<const void>> held_;
  size_t blocks_used_ = 0;
  size_t left_in_block_ = 0;
  size_t bytes_used_ = 0;
};

}  // namespace oncesink
