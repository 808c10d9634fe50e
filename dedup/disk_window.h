#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <string>

#include "dedup/locked_folder.h"
#include "dedup/space.h"
#include "dedup/stash.h"
#include "dedup/window.h"

namespace rocksdb {
class DB;
}  // namespace rocksdb

namespace oncesink {

// The part of a scope's window that has left memory, in RocksDB. A failure is DataLoss if the files
// are damaged, and after any it is good only for Remove. One thread at a time uses it.
class DiskWindow {
 public:
  // As of the last spill that was finished.
  struct Found {
    std::unique_ptr<DiskWindow> disk;
    int64_t expired_through_ms = 0;
    std::string inventory;
  };

  // Returns what an earlier owner has left, if anything. Removes what is damaged.
  static absl::StatusOr<std::optional<Found>> Find(WindowSpace& space, std::string_view scope);
  static absl::StatusOr<std::unique_ptr<DiskWindow>> Make(WindowSpace& space,
                                                          std::string_view scope);
  ~DiskWindow();

  // Waits for the spill before it, and starts to write `window` and `inventory`, both or neither.
  absl::Status Spill(Window window, std::string inventory);
  // Frees the memory of a spill that has ended, and tells how it went.
  absl::Status Poll();
  // A large load would take many spills, and lookups would be slow until those were merged. So its
  // IDs go to a stash, which becomes one sorted run. Until then there may be no Spill or Recall.

  // It is null if none has been begun since the last StoreStash.
  Stash* stash() const { return stash_.get(); }
  absl::Status BeginStash();
  // Does with the stash what Spill does with a window.
  absl::Status StoreStash(int64_t expired_through_ms, std::string inventory);
  // Waits a moment for that. Returns whether it has ended.
  absl::StatusOr<bool> AwaitStash();

  // Adds to `window` what there is of these IDs. It reorders them.
  absl::Status Recall(absl::Span<Fingerprint> ids, Window& window);
  // Deletes the files.
  void Remove() &&;

  std::string path() const { return folder_.path(); }
  int64_t newest_ms() const { return int64_t{newest_s_} * 1000; }
  // Returns an estimate, in which expired IDs count until they are compacted away.
  size_t size() const;
  size_t disk_bytes() const;
  // Returns how many sorted runs a lookup asks. Each spill adds one, and RocksDB merges them by
  // itself.
  size_t runs() const;
  size_t memory_bytes() const;

 private:
  explicit DiskWindow(LockedFolder folder);

  absl::Status Open(WindowSpace& space, bool is_new);
  absl::Status Write(const Window& window, const std::string& label);
  absl::Status Write(const Stash& stash, uint32_t expired_through_s, const std::string& label);
  // With no `label`, the file gets none.
  absl::Status WriteFile(const std::string& path, std::string_view label,
                         absl::FunctionRef<absl::Status(Stash::Visit)> for_each) const;
  absl::Status Ingest(const std::vector<std::string>& paths, uint32_t expired_through_s);
  void RemoveSpillFiles() const;
  absl::Status AwaitSpill();
  void Close();

  const LockedFolder folder_;
  std::atomic<uint32_t> expired_through_s_ = 0;  // As stored.
  uint32_t newest_s_ = 0;
  std::unique_ptr<rocksdb::DB> db_;
  std::unique_ptr<const Window> leaving_;  // While `spill_` writes it.
  std::unique_ptr<Stash> stash_;
  size_t ids_being_sorted_ = 0;  // While `spill_` writes a stash.
  std::future<absl::Status> spill_;
  std::atomic<bool> is_closing_ = false;
};

}  // namespace oncesink
