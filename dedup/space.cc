#include "dedup/space.h"

#include <re2/re2.h>
#include <rocksdb/advanced_cache.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "absl/strings/ascii.h"
#include "base/hash.h"

namespace oncesink {
namespace {

namespace fs = std::filesystem;

fs::path DefaultFolder() {
  // The first is systemd's.
  for (const auto& [variable, below] : {std::pair("CACHE_DIRECTORY", ""),
                                        {"XDG_CACHE_HOME", "oncesink"},
                                        {"HOME", ".cache/oncesink"}}) {
    const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nobody sets any
    if (value != nullptr && *value == '/') return fs::path(value) / below;
  }
  return {};
}

std::string NameWithHint(std::string_view text) {
  constexpr size_t kLongestHint = 100;
  std::string hint(text.substr(0, kLongestHint));
  std::ranges::replace_if(hint, std::not_fn(absl::ascii_isalnum), '-');
  return "window-" + hint;
}

}  // namespace

WindowSpace::WindowSpace(const DedupConfig& config, std::string_view ledger_name)
    : max_memory_(config.max_memory), folder_(FolderFor(config)), ledger_name_(ledger_name) {}

fs::path WindowSpace::FolderFor(const DedupConfig& config) {
  return config.dir.empty() ? DefaultFolder() : fs::path(config.dir);
}

bool WindowSpace::IsWindowFolder(std::string_view name, std::string_view ledger_name) {
  static constexpr LazyRE2 kName = {R"(window-[-A-Za-z0-9]+-[0-9a-f]{16}\.\d+)"};
  return RE2::FullMatch(name, *kName) && name.starts_with(NameWithHint(ledger_name));
}

fs::path WindowSpace::StemFor(std::string_view scope) const {
  if (folder_.empty()) return {};
  const std::string name = absl::StrCat(ledger_name_, "/", scope);
  return folder_ / absl::StrCat(NameWithHint(name), "-", ShortHash(name));
}

absl::Status WindowSpace::CheckFolder() const {
  const auto refuse = [](const auto&... cause) {
    return NeedsOperator(cause...,
                         "; the connector would stop once its IDs pass dedup.max_memory, so set "
                         "dedup.dir to a folder that it may write");
  };
  if (folder_.empty()) return refuse("the user has no cache folder");
  std::error_code ignored;
  fs::path nearest = fs::absolute(folder_, ignored);
  while (nearest.has_relative_path() && !fs::exists(fs::symlink_status(nearest, ignored)))
    nearest = nearest.parent_path();
  if (access((nearest / ".").c_str(), W_OK | X_OK) == 0) return absl::OkStatus();
  const std::error_code error(errno, std::generic_category());
  return refuse(nearest.string(), ": ", error.message());
}

std::shared_ptr<rocksdb::Cache> WindowSpace::Cache() {
  const absl::MutexLock lock(mutex_);
  std::shared_ptr<rocksdb::Cache> cache = cache_.lock();
  if (cache == nullptr) {
    rocksdb::LRUCacheOptions options;
    options.capacity = max_memory_ / 4 * 3;
    options.high_pri_pool_ratio = 0.95;  // For filters and indexes.
    cache_ = cache = options.MakeSharedCache();
  }
  return cache;
}

size_t WindowSpace::cached_bytes() const {
  const absl::MutexLock lock(mutex_);
  const std::shared_ptr<rocksdb::Cache> cache = cache_.lock();
  return cache != nullptr ? cache->GetUsage() : 0;
}

size_t WindowSpace::table_bytes() const {
  const absl::MutexLock lock(mutex_);
  return table_bytes_;
}

WindowSpace::Share::Share(WindowSpace& space) : space_(space) {
  const absl::MutexLock lock(space_.mutex_);
  ++space_.tables_;
}

WindowSpace::Share::~Share() {
  const absl::MutexLock lock(space_.mutex_);
  --space_.tables_;
  space_.table_bytes_ -= bytes_;
}

void WindowSpace::Share::Resize(size_t bytes) {
  if (bytes == bytes_) return;
  const absl::MutexLock lock(space_.mutex_);
  space_.table_bytes_ += bytes - std::exchange(bytes_, bytes);
}

bool WindowSpace::Share::must_spill() const {
  const absl::MutexLock lock(space_.mutex_);
  const size_t limit = space_.max_memory_ / (space_.cache_.expired() ? 1 : 8);
  return space_.table_bytes_ > limit && bytes_ * space_.tables_ >= limit;
}

}  // namespace oncesink
