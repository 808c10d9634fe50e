#pragma once

#include <array>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/owned.h"
#include "dedup/window.h"

namespace oncesink {

// Sorts the IDs of a load that does not fit in memory. Fingerprints are hashes, so their first byte
// cuts them into even parts. Each part fits in memory and is sorted alone, so nothing is ever
// merged. Any thread may read it once the last entry is flushed.
class Stash {
 public:
  static constexpr size_t kParts = 256;
  // It is given the entries of one ID, the last committed first.
  using Visit = absl::FunctionRef<absl::Status(absl::Span<const Window::Entry>)>;

  // The file loses its name at once, so that it cannot outlive the process.
  static absl::StatusOr<std::unique_ptr<Stash>> Make(const std::filesystem::path& path);

  void Add(const Window::Entry& entry);
  // Moves what was added from memory to the file.
  absl::Status Flush();
  // Visits one part's IDs by their fingerprints' rank, up to the first failure.
  absl::Status ForEachInOrder(size_t part, Visit visit) const;

  uint32_t newest_s() const { return newest_s_; }
  size_t size() const { return flushed_ + buffered_; }
  // A vector may have room for twice what it holds.
  size_t memory_bytes() const { return 2 * buffered_ * sizeof(Window::Entry); }

 private:
  absl::Status Failure() const;

  std::filesystem::path path_;
  Owned<std::FILE, std::fclose> file_;
  std::array<std::vector<Window::Entry>, kParts> buffers_;
  // For each flush, the number of the entry with which each part starts, and then its end.
  std::vector<std::array<size_t, kParts + 1>> starts_;
  size_t buffered_ = 0;
  size_t flushed_ = 0;
  uint32_t newest_s_ = 0;
};

}  // namespace oncesink
