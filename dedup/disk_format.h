// How a window lies in RocksDB. It is a cache, so another version's is thrown away, not migrated.
#pragma once

#include <rocksdb/options.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "dedup/window.h"

namespace oncesink::disk_format {

// Each spill replaces the label, in the same file as its entries.
struct Label {
  uint32_t expired_through_s = 0;
  uint32_t newest_s = 0;  // Of any entry.
  std::string inventory;
};

// It sorts before every fingerprint.
inline constexpr std::string_view kLabelKey = {"\0", 1};

std::string PackLabel(const Label& label);
std::optional<Label> UnpackLabel(std::string_view packed);

// The key is the fingerprint, and the value an operand to merge: one or more entries, the last
// committed first.
using Entries = absl::InlinedVector<Window::Entry, 2>;
void AppendEntry(const Window::Entry& entry, std::string& value);
Entries UnpackEntries(std::string_view key, std::string_view value);

// Compaction drops what `expired_through_s` covers, so that must never pass the stored label's.
// It may lag behind.
rocksdb::Options Options(std::shared_ptr<rocksdb::Cache> cache,
                         const std::atomic<uint32_t>& expired_through_s);

}  // namespace oncesink::disk_format
