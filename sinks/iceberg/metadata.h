#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "clients/storage/s3_store.h"
#include "sinks/lake/json.h"
#include "sinks/lake/layout.h"

namespace oncesink::iceberg_sink {

struct Snapshot {
  int64_t id = 0;
  std::optional<int64_t> parent;
  int64_t sequence = 0;
  int64_t timestamp_ms = 0;
  std::string_view manifest_list;
  Value summary;
};

// A catalog's answer about a table. All that it returns points into it.
class Metadata {
 public:
  static absl::StatusOr<std::unique_ptr<const Metadata>> Parse(std::string_view answer);

  // These two read a member of the metadata itself.
  std::string_view Text(std::string_view name) const { return lake::TextIn(table_, name); }
  int64_t Number(std::string_view name) const;
  std::string_view Property(std::string_view name) const {
    return lake::TextIn(table_.Field("properties"), name);
  }

  Value schema() const { return ItemWith("schemas", "schema-id", Number("current-schema-id")); }
  Value Spec(int64_t id) const { return ItemWith("partition-specs", "spec-id", id); }
  std::optional<int32_t> IdOfUnpartitionedSpec() const;
  // It needs an operator if we cannot write to the table.
  absl::StatusOr<lake::Layout> Layout() const;

  // These return null if there is none, or it has expired.
  const Snapshot* main() const { return main_ ? Find(*main_) : nullptr; }
  const Snapshot* Find(int64_t id) const;
  // Returns the settings of the branch, with its snapshot.
  Value main_ref() const { return table_.Field("refs").Field("main"); }
  // Returns main's snapshots, the newest first, as far as they have not expired.
  std::vector<const Snapshot*> Ancestry() const;

  // Returns the keys that the catalog has lent for the table's location.
  std::optional<storage::LentKeys> lent_keys() const;

 private:
  Value ItemWith(std::string_view list, std::string_view key, int64_t id) const;

  lake::Document document_;
  Value answer_;
  Value table_;
  absl::flat_hash_map<int64_t, Snapshot> snapshots_;
  std::optional<int64_t> main_;
};

}  // namespace oncesink::iceberg_sink
