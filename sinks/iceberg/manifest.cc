#include "sinks/iceberg/manifest.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "sinks/iceberg/avro_schema.h"
#include "sinks/lake/cell.h"

namespace oncesink::iceberg_sink {
namespace {

using lake::Field;

enum Status : int64_t { kExisting, kAdded, kDeleted };
constexpr int64_t kEqualityDeletes = 2;
// A larger manifest is left alone, or each merge would copy the whole table's.
constexpr int64_t kLargestMerged = 4 << 20;

std::string PartitionType(const Field& field) {
  using enum Field::Kind;
  lake::JsonObject type;
  const auto fixed = [&](int32_t size) -> lake::JsonObject& {
    return type.Text("type", "fixed")
        .Text("name", absl::StrCat("f", field.id))
        .Number("size", size);
  };
  switch (field.kind) {
    case kDate:
      return R"({"type":"int","logicalType":"date"})";
    case kTime:
      return R"({"type":"long","logicalType":"time-micros"})";
    case kTimestamp:
    case kInstant:
      return type.Text("type", "long")
          .Text("logicalType", "timestamp-micros")
          .Bool("adjust-to-utc", field.kind == kInstant)
          .text();
    case kDecimal:
      return fixed(parquet::BytesForDigits(field.size))
          .Text("logicalType", "decimal")
          .Number("precision", field.size)
          .Number("scale", field.scale)
          .text();
    case kUuid:
      return fixed(16).Text("logicalType", "uuid").text();
    case kFixed:
      return fixed(field.size).text();
    case kBinary:
      return "bytes";
    default:
      return lake::TypeText(field);
  }
}

void AppendPartitionValue(const Field& field, std::string_view cell, std::string& out) {
  const table::ColumnKind kind = lake::ColumnKindOf(field);
  if (kind == table::ColumnKind::kDecimal) {
    out += lake::BigEndianOfDecimal(cell, parquet::BytesForDigits(field.size));
  } else if (kind == table::ColumnKind::kInteger || table::IsTimeKind(kind)) {
    AppendLong(cell.size() == 4 ? lake::NumberIn<int32_t>(cell) : lake::NumberIn<int64_t>(cell),
               out);
  } else if (field.width() == 0) {
    AppendBytes(cell, out);
  } else {
    out += cell;
  }
}

// Readers go by the ID, and Avro allows few names.
std::string AvroNameOf(const Field& field) {
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  const bool is_fit = !field.name.empty() && absl::ascii_isalpha(field.name[0]) &&
                      std::ranges::all_of(field.name, is_allowed);
  return is_fit ? field.name : absl::StrCat("_", field.id);
}

std::string EntrySchema(const std::vector<Field>& partition_types) {
  const auto by_column = [](std::string_view name, int32_t id, int32_t key_id,
                            std::string_view type) {
    const std::string pair =
        RecordType(absl::StrCat("k", key_id, "_v", key_id + 1),
                   {RequiredField("key", key_id, "int"), RequiredField("value", key_id + 1, type)});
    return OptionalField(name, id,
                         lake::JsonObject()
                             .Text("type", "array")
                             .Text("logicalType", "map")
                             .Json("items", pair)
                             .text());
  };
  std::vector<std::string> partition;
  partition.reserve(partition_types.size());
  for (const Field& field : partition_types)
    partition.push_back(OptionalField(AvroNameOf(field), field.id, PartitionType(field)));
  const std::string file = RecordType(
      "r2",
      {RequiredField("content", 134, "int"), RequiredField("file_path", 100, "string"),
       RequiredField("file_format", 101, "string"),
       RequiredField("partition", 102, RecordType("r102", partition)),
       RequiredField("record_count", 103, "long"), RequiredField("file_size_in_bytes", 104, "long"),
       by_column("value_counts", 109, 119, "long"),
       by_column("null_value_counts", 110, 121, "long"),
       by_column("nan_value_counts", 137, 138, "long"),
       by_column("lower_bounds", 125, 126, "bytes"), by_column("upper_bounds", 128, 129, "bytes"),
       OptionalField("equality_ids", 135, ArrayType(136, "int"))});
  return RecordType(
      "manifest_entry",
      {RequiredField("status", 0, "int"), OptionalField("snapshot_id", 1, "long"),
       OptionalField("sequence_number", 3, "long"),
       OptionalField("file_sequence_number", 4, "long"), RequiredField("data_file", 2, file)});
}

// A summary with no bounds says that all values are null. So if one field can have none that every
// reader orders as we do, there is no summary at all.
bool CanBeSummarized(const Field& field) {
  using enum table::ColumnKind;
  return !std::ranges::contains(std::array{kFloat, kDecimal, kUuid}, lake::ColumnKindOf(field));
}

}  // namespace

ManifestBuilder::ManifestBuilder(const lake::Layout& layout, Manifest entry)
    : leaves_(lake::LeavesOf(layout.schema)), entry_(std::move(entry)) {
  for (const lake::PartitionField& field : layout.partitioning)
    partition_types_.push_back(lake::ResultOf(field, layout));
  schema_ = EntrySchema(partition_types_);
  entry_.least_sequence = entry_.sequence;
  if (std::ranges::all_of(partition_types_, CanBeSummarized))
    entry_.partitions.emplace(partition_types_.size(), PartitionSummary{.has_nan = false});
}

void ManifestBuilder::Widen(size_t field, const PartitionSummary& more) {
  if (!entry_.partitions) return;
  PartitionSummary& own = (*entry_.partitions)[field];
  const Field& type = partition_types_[field];
  own.has_null |= more.has_null;
  if (more.lower && (!own.lower || lake::IsLess(type, *more.lower, *own.lower)))
    own.lower = more.lower;
  if (more.upper && (!own.upper || lake::IsLess(type, *own.upper, *more.upper)))
    own.upper = more.upper;
}

void ManifestBuilder::AppendStatistics(const lake::DataFile& file, std::string& out) const {
  struct Map {
    std::string& With(const Field& field) {
      ++count;
      AppendLong(field.id, items);
      return items;
    }

    size_t count = 0;
    std::string items;
  };
  std::array<Map, 5> maps;
  auto& [values, nulls, nans, lowers, uppers] = maps;
  for (const auto [leaf, statistics] : std::views::zip(leaves_, file.statistics)) {
    if (leaf.is_repeated) continue;
    const Field& field = *leaf.field;
    AppendLong(file.rows, values.With(field));
    AppendLong(statistics.nulls(), nulls.With(field));
    if (lake::ColumnKindOf(field) == table::ColumnKind::kFloat)
      AppendLong(statistics.nans(), nans.With(field));
    const auto append = [&](const std::optional<std::string>& cell, Map& map) {
      if (!cell) return;
      AppendBytes(field.kind == Field::Kind::kDecimal ? lake::BigEndianOfDecimal(*cell) : *cell,
                  map.With(field));
    };
    append(statistics.Lower(field), lowers);
    append(statistics.Upper(field), uppers);
  }
  for (const Map& map : maps) {
    AppendBranch(true, out);
    AppendArray(map.count, map.items, out);
  }
}

// The sequence numbers are written out, so that a merge changes only the status.
void ManifestBuilder::Add(const lake::DataFile& file) {
  std::string& out = records_.emplace_back();
  AppendLong(kAdded, out);
  for (const int64_t number : {entry_.snapshot_id, entry_.sequence, entry_.sequence}) {
    AppendBranch(true, out);
    AppendLong(number, out);
  }
  AppendLong(entry_.holds_deletes ? kEqualityDeletes : 0, out);
  AppendBytes(file.location, out);
  AppendBytes("PARQUET", out);
  for (size_t i = 0; i < partition_types_.size(); ++i) {
    const std::optional<std::string>& cell = file.partition[i];
    if (AppendBranch(cell.has_value(), out)) AppendPartitionValue(partition_types_[i], *cell, out);
    Widen(i, {.has_null = !cell, .lower = cell, .upper = cell});
  }
  AppendLong(file.rows, out);
  AppendLong(file.size, out);
  AppendStatistics(file, out);
  if (AppendBranch(entry_.holds_deletes, out)) {
    std::string ids;
    for (const int32_t id : file.key_ids) AppendLong(id, ids);
    AppendArray(file.key_ids.size(), ids, out);
  }
  ++entry_.files.added;
  entry_.rows.added += file.rows;
}

bool ManifestBuilder::MayTakeOver(const Manifest& older) const {
  const auto fields = [](const Manifest& own) {
    return own.partitions.transform([](const auto& all) { return all.size(); });
  };
  const std::string_view location = older.location;
  return location.substr(location.rfind('/') + 1).starts_with("oncesink-") &&
         older.size < kLargestMerged && older.spec_id == entry_.spec_id &&
         older.holds_deletes == entry_.holds_deletes && older.files.deleted == 0 &&
         fields(older) == fields(entry_);
}

bool ManifestBuilder::TakeOver(const Manifest& older, std::string_view bytes) {
  const absl::StatusOr<AvroFile> file = AvroFile::Parse(bytes);
  const auto is_one_record = [](const AvroFile::Block& block) {
    return block.records == 1 && !block.bytes.empty();
  };
  if (!file.ok() || file->schema != schema_ || file->codec != "null" ||
      !std::ranges::all_of(file->blocks, is_one_record))
    return false;
  for (const AvroFile::Block& block : file->blocks) {
    std::string& record = records_.emplace_back();
    AppendLong(kExisting, record);
    record += block.bytes.substr(1);
  }
  entry_.files.existing += older.files.added + older.files.existing;
  entry_.rows.existing += older.rows.added + older.rows.existing;
  entry_.least_sequence = std::min(entry_.least_sequence, older.least_sequence);
  for (size_t i = 0; older.partitions && i < older.partitions->size(); ++i)
    Widen(i, (*older.partitions)[i]);
  return true;
}

std::string ManifestBuilder::Bytes(const Metadata& metadata) const {
  return WriteAvroFile(
      schema_,
      {{"schema", lake::JsonOf(metadata.schema())},
       {"schema-id", absl::StrCat(metadata.Number("current-schema-id"))},
       {"partition-spec", lake::JsonOf(metadata.Spec(entry_.spec_id).Field("fields"))},
       {"partition-spec-id", absl::StrCat(entry_.spec_id)},
       {"format-version", "2"},
       {"content", entry_.holds_deletes ? "deletes" : "data"}},
      records_);
}

absl::Status ForEachLiveFile(std::string_view manifest,
                             absl::FunctionRef<absl::Status(const lake::FoundFile&)> visit) {
  ASSIGN_OR_RETURN(const AvroFile avro, AvroFile::Parse(manifest));
  return avro.ForEachRecord([&](const Value& entry) {
    if (lake::IntegerIn(entry, "status") == kDeleted) return absl::OkStatus();
    const Value file = entry.Field("data_file");
    if (lake::IntegerIn(file, "content").value_or(0) != 0) return visit({.has_deleted_rows = true});
    const std::string_view format = lake::TextIn(file, "file_format");
    if (!absl::EqualsIgnoreCase(format, "PARQUET"))
      return NeedsOperator("it lists a file of format ", Quoted(format),
                           ", and only Parquet is read");
    return visit({std::string(lake::TextIn(file, "file_path")),
                  lake::IntegerIn(file, "file_size_in_bytes").value_or(0)});
  });
}

}  // namespace oncesink::iceberg_sink
