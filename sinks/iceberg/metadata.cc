#include "sinks/iceberg/metadata.h"

#include "sinks/iceberg/schema.h"

namespace oncesink::iceberg_sink {

using lake::IntegerIn;
using lake::TextIn;

absl::StatusOr<std::unique_ptr<const Metadata>> Metadata::Parse(std::string_view answer) {
  auto metadata = std::make_unique<Metadata>();
  const absl::StatusOr<Value> parsed = metadata->document_.Parse(answer);
  if (!parsed.ok()) return NeedsOperator("the catalog's answer is ", parsed.status().message());
  metadata->answer_ = *parsed;
  metadata->table_ = parsed->Field("metadata");
  if (metadata->Text("table-uuid").empty() || metadata->Text("location").empty())
    return NeedsOperator("the catalog's answer lacks the table's UUID or location");
  for (const Value& json : metadata->table_.Field("snapshots").children()) {
    const Snapshot snapshot = {IntegerIn(json, "snapshot-id").value_or(-1),
                               IntegerIn(json, "parent-snapshot-id"),
                               IntegerIn(json, "sequence-number").value_or(0),
                               IntegerIn(json, "timestamp-ms").value_or(0),
                               TextIn(json, "manifest-list"),
                               json.Field("summary")};
    metadata->snapshots_[snapshot.id] = snapshot;
  }
  metadata->main_ = IntegerIn(metadata->table_, "current-snapshot-id");
  if (metadata->main_ == -1) metadata->main_.reset();
  // A commit on top of nothing would drop all rows.
  if (metadata->main_ && (metadata->main() == nullptr || metadata->main()->manifest_list.empty()))
    return NeedsOperator("the table's current snapshot is missing, or has no manifest list");
  return metadata;
}

// Nothing that is added to the result can overflow.
int64_t Metadata::Number(std::string_view name) const {
  return std::clamp<int64_t>(IntegerIn(table_, name).value_or(0), -1, int64_t{1} << 62);
}

Value Metadata::ItemWith(std::string_view list, std::string_view key, int64_t id) const {
  for (const Value& item : table_.Field(list).children()) {
    if (IntegerIn(item, key) == id) return item;
  }
  return {};
}

std::optional<int32_t> Metadata::IdOfUnpartitionedSpec() const {
  for (const Value& spec : table_.Field("partition-specs").children()) {
    if (spec.Field("fields").children().empty()) return IntegerIn(spec, "spec-id");
  }
  return std::nullopt;
}

absl::StatusOr<lake::Layout> Metadata::Layout() const {
  // Format 1 has no sequence numbers to fence by, and format 3 wants row lineage.
  if (const int64_t version = Number("format-version"); version != 2)
    return NeedsOperator("it has format version ", version, ", and oncesink writes only version 2",
                         version == 1 ? "; set its property format-version to 2" : "");
  if (!Property("encryption.key-id").empty())
    return NeedsOperator("it has encryption.key-id, and oncesink does not encrypt files");
  ASSIGN_OR_RETURN(lake::Layout layout, ParseLayout(schema(), Spec(Number("default-spec-id"))));
  layout.table_id = Text("table-uuid");
  return layout;
}

const Snapshot* Metadata::Find(int64_t id) const {
  const auto found = snapshots_.find(id);
  return found != snapshots_.end() ? &found->second : nullptr;
}

std::vector<const Snapshot*> Metadata::Ancestry() const {
  std::vector<const Snapshot*> line;
  for (const Snapshot* snapshot = main(); snapshot != nullptr && line.size() < snapshots_.size();
       snapshot = snapshot->parent ? Find(*snapshot->parent) : nullptr)
    line.push_back(snapshot);
  return line;
}

std::optional<storage::LentKeys> Metadata::lent_keys() const {
  const Value general = answer_.Field("config");
  Value own = general;
  size_t longest = 0;
  const std::string location = absl::StrCat(Text("location"), "/");
  for (const Value& entry : answer_.Field("storage-credentials").children()) {
    const std::string_view prefix = TextIn(entry, "prefix");
    if (prefix.size() < longest || !location.starts_with(prefix)) continue;
    longest = prefix.size();
    own = entry.Field("config");
  }
  storage::LentKeys keys = {std::string(TextIn(own, "s3.access-key-id")),
                            std::string(TextIn(own, "s3.secret-access-key")),
                            std::string(TextIn(own, "s3.session-token")),
                            std::string(TextIn(own, "client.region"))};
  if (keys.region.empty()) keys.region = TextIn(general, "client.region");
  return keys.access_key_id.empty() ? std::nullopt : std::optional(keys);
}

}  // namespace oncesink::iceberg_sink
