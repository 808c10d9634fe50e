#include "sinks/delta/checkpoint.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/regex.h"
#include "clients/parquet/loader.h"
#include "sinks/lake/json.h"
#include "sinks/lake/row_builder.h"

namespace oncesink::delta_sink {
namespace {

constexpr size_t kRowsPerGroup = 10'000;

lake::Field CheckpointSchema() {
  using lake::Field;
  using enum Field::Kind;
  const auto group = [](const char* name, std::vector<Field> parts) {
    return Field{.name = name, .parts = std::move(parts)};
  };
  const auto list = [](const char* name) {
    return Field{.name = name, .kind = kList, .parts = {{"element", kString}}};
  };
  const auto map = [](const char* name) {
    return Field{.name = name, .kind = kMap, .parts = {{"key", kString, true}, {"value", kString}}};
  };
  const Field vector = group("deletionVector", {{"storageType", kString},
                                                {"pathOrInlineDv", kString},
                                                {"offset", kInt32},
                                                {"sizeInBytes", kInt32},
                                                {"cardinality", kInt64}});
  return group("",
               {group("txn", {{"appId", kString}, {"version", kInt64}, {"lastUpdated", kInt64}}),
                group("add", {{"path", kString},
                              map("partitionValues"),
                              {"size", kInt64},
                              {"modificationTime", kInt64},
                              {"dataChange", kBoolean},
                              {"stats", kString},
                              map("tags"),
                              vector}),
                group("remove", {{"path", kString},
                                 {"deletionTimestamp", kInt64},
                                 {"dataChange", kBoolean},
                                 {"extendedFileMetadata", kBoolean},
                                 map("partitionValues"),
                                 {"size", kInt64},
                                 vector}),
                group("metaData", {{"id", kString},
                                   {"name", kString},
                                   {"description", kString},
                                   group("format", {{"provider", kString}, map("options")}),
                                   {"schemaString", kString},
                                   list("partitionColumns"),
                                   map("configuration"),
                                   {"createdTime", kInt64}}),
                group("protocol", {{"minReaderVersion", kInt32},
                                   {"minWriterVersion", kInt32},
                                   list("readerFeatures"),
                                   list("writerFeatures")}),
                group("domainMetadata",
                      {{"domain", kString}, {"configuration", kString}, {"removed", kBoolean}})});
}

// VACUUM spares a removed file for as long as the log remembers it. So where the setting is not
// understood, nothing is forgotten.
absl::Duration RetentionOfRemoved(const Value& settings) {
  static const Regex kInterval =
      *Regex::Parse(R"(\s*(?:interval\s+)?(\d{1,6})\s+(hour|day|week)s?\s*)");
  const std::string text =
      absl::AsciiStrToLower(lake::TextIn(settings, "delta.deletedFileRetentionDuration"));
  const auto parts = kInterval.GroupsIn(text.empty() ? std::string_view("1 week") : text);
  if (!parts) return absl::InfiniteDuration();
  const int hours = (*parts)[2] == "hour" ? 1 : 24 * ((*parts)[2] == "day" ? 1 : 7);
  return *ParseInt64((*parts)[1]) * absl::Hours(hours);
}

}  // namespace

absl::Status WriteCheckpoint(DeltaLog& log, const Value& settings) {
  // Other writers' checkpoints then have their statistics in a form that ours would drop.
  if (absl::EqualsIgnoreCase(lake::TextIn(settings, "delta.checkpoint.writeStatsAsJson"), "false"))
    return absl::OkStatus();
  const lake::Field schema = CheckpointSchema();
  const absl::Time forget_before = absl::Now() - RetentionOfRemoved(settings);
  ASSIGN_OR_RETURN(const parquet::Module* module, parquet::LoadModule());
  ASSIGN_OR_RETURN(const std::unique_ptr<parquet::Writer> writer,
                   parquet::Checked(module->NewWriter(schema, parquet::Codec::kSnappy, 0)));
  lake::RowBuilder builder(schema);
  lake::Rows rows;
  int64_t count = 0;
  const auto write_rows = [&] -> absl::Status {
    if (std::cmp_greater(writer->size(), storage::kLargestRead))
      return NeedsOperator("the table has too many files; compact it");
    count += static_cast<int64_t>(rows.count);
    RETURN_IF_ERROR(parquet::Checked(writer->Write(std::exchange(rows, {}).columns)));
    return parquet::Checked(writer->EndRowGroup());
  };
  RETURN_IF_ERROR(
      log.ForEachCurrent([&](std::string_view kind, const Value& action) -> absl::Status {
        const std::optional<int64_t> removed_ms = lake::IntegerIn(action, "deletionTimestamp");
        if ((removed_ms && absl::FromUnixMillis(*removed_ms) < forget_before) ||
            lake::TextIn(action, "removed") == "true")
          return absl::OkStatus();
        if (rows.count == kRowsPerGroup) RETURN_IF_ERROR(write_rows());
        std::vector<Value> values;
        values.reserve(schema.parts.size());
        for (const lake::Field& column : schema.parts)
          values.push_back(column.name == kind ? action : Value());
        return builder.Append(values, {}, rows);
      }));
  RETURN_IF_ERROR(write_rows());
  ASSIGN_OR_RETURN(const std::string bytes, parquet::Checked(writer->Finish()));
  return log.StoreCheckpoint(bytes, count);
}

}  // namespace oncesink::delta_sink
