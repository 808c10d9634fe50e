#pragma once

#include <compare>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/owned.h"
#include "base/status.h"

namespace oncesink {

// Sorts more entries than memory holds. What does not fit goes to a file in the temporary folder,
// which has no name and so cannot outlive the process. One thread at a time uses it.
class ExternalSorter {
 public:
  struct Key {
    bool HasGroupOf(const Key& other) const {
      return group == other.group && more_group == other.more_group;
    }

    // Entries that belong together share these 96 bits, which should be a hash.
    uint64_t group = 0;
    uint32_t more_group = 0;
    // These two give the order within a group. Entries with equal keys stay in their order.
    uint32_t major = 0;
    int64_t minor = 0;

    friend auto operator<=>(const Key&, const Key&) = default;
  };
  using Visit = absl::FunctionRef<absl::Status(const Key& key, std::string_view bytes)>;

  explicit ExternalSorter(size_t memory_bytes = 64 << 20) : memory_bytes_(memory_bytes) {}

  absl::Status Add(const Key& key, std::string_view bytes);
  // Visits the entries in order, up to the first failure, and leaves the sorter empty.
  absl::Status Drain(Visit visit);
  int64_t size() const { return size_; }

 private:
  struct Entry {
    Key key;
    uint32_t start = 0;  // In bytes_.
    uint32_t size = 0;
  };
  // The part of the file that one spill has written, in order.
  struct Run {
    int64_t from = 0;
    int64_t until = 0;
  };
  class RunReader;

  void Sort();
  absl::Status Spill();
  absl::Status Merge(Visit visit);

  const size_t memory_bytes_;
  std::vector<Entry> entries_;
  std::string bytes_;
  Owned<std::FILE, std::fclose> file_;
  std::vector<Run> runs_;
  int64_t size_ = 0;
};

}  // namespace oncesink
