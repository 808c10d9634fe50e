#include "dedup/disk_format.h"

#include <rocksdb/compaction_filter.h>
#include <rocksdb/env.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/merge_operator.h>
#include <rocksdb/table.h>

#include <algorithm>

#include "base/bytes.h"

namespace oncesink::disk_format {
namespace {

using rocksdb::Slice;

constexpr uint64_t kVersion = 1;

Window::Entry ReadEntry(std::string_view key, ByteReader& value) {
  const uint64_t committed_s = value.Varint();
  return {static_cast<int64_t>(committed_s * 1000 + value.SignedVarint()),
          static_cast<uint32_t>(committed_s), Fingerprint::From(key)};
}

// Only a window knows which deliveries still count, so this keeps each that could be the latest.
class Combiner : public rocksdb::AssociativeMergeOperator {
 public:
  explicit Combiner(const std::atomic<uint32_t>& expired_through_s)
      : expired_through_s_(expired_through_s) {}

  const char* Name() const override { return "oncesink.Combiner"; }

  bool Merge(const Slice& key, const Slice* older, const Slice& newer, std::string* out,
             rocksdb::Logger* /*logger*/) const override {
    Entries entries = UnpackEntries(key.ToStringView(), newer.ToStringView());
    if (older != nullptr) {
      std::ranges::copy(UnpackEntries(key.ToStringView(), older->ToStringView()),
                        std::back_inserter(entries));
    }
    std::ranges::sort(entries, std::greater(), [](const Window::Entry& entry) {
      return std::pair(entry.committed_s, entry.time_ms);
    });
    out->clear();
    std::optional<int64_t> latest_ms;
    for (const Window::Entry& entry : entries) {
      if (latest_ms && (entry.time_ms <= *latest_ms || entry.committed_s <= expired_through_s_))
        continue;
      latest_ms = entry.time_ms;
      AppendEntry(entry, *out);
    }
    return true;
  }

 private:
  const std::atomic<uint32_t>& expired_through_s_;
};

class Expirer : public rocksdb::CompactionFilter {
 public:
  explicit Expirer(uint32_t expired_through_s) : expired_through_s_(expired_through_s) {}

  const char* Name() const override { return "oncesink.Expirer"; }

  Decision FilterV2(int /*level*/, const Slice& key, ValueType /*type*/, const Slice& value,
                    std::string* /*new_value*/, std::string* /*skip_until*/) const override {
    ByteReader entries(value.ToStringView());
    const bool has_expired =
        key.size() == sizeof(Fingerprint) &&
        ReadEntry(key.ToStringView(), entries).committed_s <= expired_through_s_;
    return has_expired ? Decision::kRemove : Decision::kKeep;
  }

 private:
  const uint32_t expired_through_s_;
};

class Expirers : public rocksdb::CompactionFilterFactory {
 public:
  explicit Expirers(const std::atomic<uint32_t>& expired_through_s)
      : expired_through_s_(expired_through_s) {}

  const char* Name() const override { return "oncesink.Expirers"; }

  std::unique_ptr<rocksdb::CompactionFilter> CreateCompactionFilter(
      const rocksdb::CompactionFilter::Context& /*context*/) override {
    return std::make_unique<Expirer>(expired_through_s_);
  }

 private:
  const std::atomic<uint32_t>& expired_through_s_;
};

// Failures come back from calls, and the rest would only fill the disk.
class Silence : public rocksdb::Logger {
 public:
  Silence() : Logger(rocksdb::InfoLogLevel::HEADER_LEVEL) {}

  using Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

rocksdb::BlockBasedTableOptions TableOptions(std::shared_ptr<rocksdb::Cache> cache) {
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = std::move(cache);
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  // In pieces, so that a filter that does not fit in the cache costs a small read.
  table.cache_index_and_filter_blocks = true;
  table.partition_filters = true;
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  table.metadata_block_size = 32 << 10;
  table.metadata_cache_options.top_level_index_pinning = rocksdb::PinningTier::kAll;
  table.block_size = 8 << 10;
  return table;
}

}  // namespace

std::string PackLabel(const Label& label) {
  std::string packed;
  for (const uint64_t number :
       {kVersion, uint64_t{label.expired_through_s}, uint64_t{label.newest_s}})
    AppendVarint(number, packed);
  AppendSized(label.inventory, packed);
  return packed;
}

std::optional<Label> UnpackLabel(std::string_view packed) {
  ByteReader reader(packed);
  if (reader.Varint() != kVersion) return std::nullopt;
  Label label = {.expired_through_s = static_cast<uint32_t>(reader.Varint()),
                 .newest_s = static_cast<uint32_t>(reader.Varint()),
                 .inventory = std::string(reader.Sized())};
  return reader.ok() ? std::optional(std::move(label)) : std::nullopt;
}

// The two times are close, as a rule. Their difference may wrap around.
void AppendEntry(const Window::Entry& entry, std::string& value) {
  AppendVarint(entry.committed_s, value);
  AppendSignedVarint(static_cast<int64_t>(entry.time_ms - uint64_t{entry.committed_s} * 1000),
                     value);
}

Entries UnpackEntries(std::string_view key, std::string_view value) {
  Entries entries;
  for (ByteReader reader(value); reader.has_more();) entries.push_back(ReadEntry(key, reader));
  return entries;
}

rocksdb::Options Options(std::shared_ptr<rocksdb::Cache> cache,
                         const std::atomic<uint32_t>& expired_through_s) {
  rocksdb::Options options;
  options.merge_operator = std::make_shared<Combiner>(expired_through_s);
  options.compaction_filter_factory = std::make_shared<Expirers>(expired_through_s);
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(TableOptions(std::move(cache))));
  options.compression = rocksdb::kNoCompression;  // Hashes do not compress.
  // Keys are random, so levels would rewrite each many times. A lookup asks every run's filter.
  options.compaction_style = rocksdb::kCompactionStyleUniversal;
  options.level0_file_num_compaction_trigger = 4;
  options.compaction_options_universal.max_read_amp = 7;
  options.compaction_options_universal.size_ratio = 20;
  options.compaction_options_universal.max_size_amplification_percent = 50;
  // A merge of everything takes minutes, and new spills must not pile up behind it.
  options.max_background_compactions = 2;
  options.target_file_size_base = 256 << 20;
  options.max_file_opening_threads = 1;
  options.info_log = std::make_shared<Silence>();
  options.stats_dump_period_sec = options.stats_persist_period_sec = 0;
  // Nothing goes through a memtable or a log.
  options.write_buffer_size = 64 << 10;
  options.allow_fallocate = false;
  return options;
}

}  // namespace oncesink::disk_format
