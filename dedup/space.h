#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/synchronization/mutex.h"
#include "base/status.h"
#include "dedup/config.h"

namespace rocksdb {
class Cache;
}  // namespace rocksdb

namespace oncesink {

// The memory and the folder that one connector's windows share in one worker. It is thread-safe.
//
// All of the memory is for tables until a window is on disk. From then on three quarters cache the
// disk's filters, an eighth is for tables, and an eighth for those that are being written out.
class WindowSpace {
 public:
  // One table's part of the memory.
  class Share {
   public:
    explicit Share(WindowSpace& space);
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

    void Resize(size_t bytes);
    // Returns whether the memory is used up, and this is one of the larger tables.
    bool must_spill() const;

   private:
    WindowSpace& space_;
    size_t bytes_ = 0;
  };

  WindowSpace(const DedupConfig& config, std::string_view ledger_name);

  // These two are empty if there is no folder to use.
  static std::filesystem::path FolderFor(const DedupConfig& config);
  std::filesystem::path StemFor(std::string_view scope) const;
  // Returns whether a folder has a name that StemFor gives, for this ledger or with none for any.
  // Ledgers whose names begin alike may be taken for each other.
  static bool IsWindowFolder(std::string_view name, std::string_view ledger_name = "");
  // Checks whether the folder could be written, long before it is needed. It changes nothing.
  absl::Status CheckFolder() const;
  // It lasts as long as anyone holds it.
  std::shared_ptr<rocksdb::Cache> Cache();
  size_t max_memory() const { return max_memory_; }
  size_t cached_bytes() const;
  size_t table_bytes() const;

 private:
  const size_t max_memory_;
  const std::filesystem::path folder_;
  const std::string ledger_name_;

  mutable absl::Mutex mutex_;
  std::weak_ptr<rocksdb::Cache> cache_ ABSL_GUARDED_BY(mutex_);
  size_t tables_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t table_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace oncesink
