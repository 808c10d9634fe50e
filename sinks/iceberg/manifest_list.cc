#include "sinks/iceberg/manifest_list.h"

#include "sinks/iceberg/avro_schema.h"

namespace oncesink::iceberg_sink {
namespace {

constexpr size_t kMostManifests = 200'000;

std::string ListSchema() {
  const std::string summary = RecordType("r508", {RequiredField("contains_null", 509, "boolean"),
                                                  OptionalField("contains_nan", 518, "boolean"),
                                                  OptionalField("lower_bound", 510, "bytes"),
                                                  OptionalField("upper_bound", 511, "bytes")});
  return RecordType(
      "manifest_file",
      {RequiredField("manifest_path", 500, "string"), RequiredField("manifest_length", 501, "long"),
       RequiredField("partition_spec_id", 502, "int"), RequiredField("content", 517, "int"),
       RequiredField("sequence_number", 515, "long"),
       RequiredField("min_sequence_number", 516, "long"),
       RequiredField("added_snapshot_id", 503, "long"),
       RequiredField("added_files_count", 504, "int"),
       RequiredField("existing_files_count", 505, "int"),
       RequiredField("deleted_files_count", 506, "int"),
       RequiredField("added_rows_count", 512, "long"),
       RequiredField("existing_rows_count", 513, "long"),
       RequiredField("deleted_rows_count", 514, "long"),
       OptionalField("partitions", 507, ArrayType(508, summary)),
       OptionalField("key_metadata", 519, "bytes")});
}

std::optional<std::string> BytesIn(const Value& record, std::string_view name) {
  const Value member = record.Field(name);
  return member.is_nullish() ? std::nullopt : std::optional<std::string>(member.text());
}

absl::StatusOr<Manifest> ManifestOf(const Value& record) {
  std::string missing;
  const auto number = [&](std::string_view name, std::string_view older_name = "") {
    std::optional<int64_t> found = lake::IntegerIn(record, name);
    if (!found) found = lake::IntegerIn(record, older_name);
    if (!found) missing = name;
    return found.value_or(0);
  };
  Manifest manifest = {.location = std::string(lake::TextIn(record, "manifest_path")),
                       .size = number("manifest_length"),
                       .spec_id = number("partition_spec_id"),
                       .holds_deletes = lake::IntegerIn(record, "content") == 1,
                       .sequence = lake::IntegerIn(record, "sequence_number").value_or(0),
                       .least_sequence = lake::IntegerIn(record, "min_sequence_number").value_or(0),
                       .snapshot_id = number("added_snapshot_id"),
                       .files = {number("added_files_count", "added_data_files_count"),
                                 number("existing_files_count", "existing_data_files_count"),
                                 number("deleted_files_count", "deleted_data_files_count")},
                       .rows = {number("added_rows_count"), number("existing_rows_count"),
                                number("deleted_rows_count")},
                       .key_metadata = BytesIn(record, "key_metadata")};
  for (const int64_t small :
       {manifest.spec_id, manifest.files.added, manifest.files.existing, manifest.files.deleted}) {
    if (!std::in_range<int32_t>(small)) missing = "counts of 32 bits";
  }
  if (manifest.location.empty() || !IsUtf8(manifest.location)) missing = "manifest_path";
  if (!missing.empty())
    return NeedsOperator("an entry lacks ", missing, "; have the table's manifests rewritten");
  const Value partitions = record.Field("partitions");
  if (!partitions.is_nullish()) manifest.partitions.emplace();
  for (const Value& summary : partitions.children()) {
    manifest.partitions->push_back(
        {lake::TextIn(summary, "contains_null") != "false",
         BytesIn(summary, "contains_nan").transform([](const auto& truth) {
           return truth != "false";
         }),
         BytesIn(summary, "lower_bound"), BytesIn(summary, "upper_bound")});
  }
  return manifest;
}

void AppendOptionalBytes(const std::optional<std::string>& bytes, std::string& out) {
  if (AppendBranch(bytes.has_value(), out)) AppendBytes(*bytes, out);
}

std::string RecordOf(const Manifest& own) {
  std::string out;
  AppendBytes(own.location, out);
  for (const int64_t number :
       {own.size, own.spec_id, int64_t{own.holds_deletes ? 1 : 0}, own.sequence, own.least_sequence,
        own.snapshot_id, own.files.added, own.files.existing, own.files.deleted, own.rows.added,
        own.rows.existing, own.rows.deleted})
    AppendLong(number, out);
  if (AppendBranch(own.partitions.has_value(), out)) {
    std::string items;
    for (const PartitionSummary& summary : *own.partitions) {
      items += static_cast<char>(summary.has_null);
      if (AppendBranch(summary.has_nan.has_value(), items))
        items += static_cast<char>(*summary.has_nan);
      AppendOptionalBytes(summary.lower, items);
      AppendOptionalBytes(summary.upper, items);
    }
    AppendArray(own.partitions->size(), items, out);
  }
  AppendOptionalBytes(own.key_metadata, out);
  return out;
}

}  // namespace

absl::StatusOr<std::vector<Manifest>> ReadManifestList(std::string_view bytes) {
  ASSIGN_OR_RETURN(const AvroFile file, AvroFile::Parse(bytes));
  std::vector<Manifest> manifests;
  RETURN_IF_ERROR(file.ForEachRecord([&](const Value& record) -> absl::Status {
    if (manifests.size() == kMostManifests)
      return NeedsOperator("it has over ", kMostManifests, " manifests; have them rewritten");
    ASSIGN_OR_RETURN(manifests.emplace_back(), ManifestOf(record));
    return absl::OkStatus();
  }));
  return manifests;
}

std::string WriteManifestList(AvroHeader header, const std::vector<Manifest>& manifests) {
  return WriteAvroFile(ListSchema(), std::move(header),
                       std::ranges::to<std::vector>(manifests | std::views::transform(RecordOf)));
}

}  // namespace oncesink::iceberg_sink
