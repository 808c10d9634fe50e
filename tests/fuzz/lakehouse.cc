#include "tests/fuzz/lakehouse.h"

#include "absl/log/check.h"
#include "absl/strings/str_split.h"
#include "clients/parquet/loader.h"
#include "sinks/delta/log.h"
#include "sinks/delta/schema.h"
#include "sinks/iceberg/manifest.h"
#include "sinks/lake/cell.h"
#include "sinks/lake/row_builder.h"
#include "sinks/lake/row_reader.h"

namespace oncesink {
namespace {

// Returns a file whose partition comes from a value that most types take.
lake::DataFile FileFor(const lake::Layout& layout) {
  lake::DataFile file = {.name = "f", .rows = 1};
  file.statistics.resize(layout.schema.leaves());
  for (const lake::PartitionField& field : layout.partitioning) {
    std::optional<std::string>& cell = file.partition.emplace_back();
    if (field.transform == lake::PartitionField::Transform::kVoid) continue;
    const lake::Field& source = *layout.Find(field.source);
    if (lake::AppendCell(source, Value::Number("-1"), {.unit = TimeUnit::kDays}, cell.emplace())
            .ok()) {
      Transform(field, source, *cell);
    } else {
      cell.reset();
    }
  }
  // A row of nulls must fill each leaf, or none.
  lake::Rows rows;
  const std::vector<Value> nulls(layout.columns().size());
  lake::RowBuilder(layout.schema).Append(nulls, {}, rows).IgnoreError();
  for (const lake::Column& column : rows.columns) CHECK_EQ(column.definitions.size(), rows.count);
  return file;
}

void FuzzAvroFile(std::string_view input) {
  using namespace iceberg_sink;
  ForEachLiveFile(input, [](const lake::FoundFile&) { return absl::OkStatus(); }).IgnoreError();
  const absl::StatusOr<std::vector<Manifest>> manifests = ReadManifestList(input);
  if (manifests.ok())
    CHECK(ReadManifestList(WriteManifestList({}, *manifests)).value() == *manifests);
}

absl::Status ForEachActionInCheckpoint(std::string_view input, delta_sink::VisitAction visit) {
  const auto file = parquet::LoadModule().value()->NewReader(
      std::ssize(input),
      [&](int64_t offset, int64_t size) { return std::string(input.substr(offset, size)); });
  if (!file) return absl::OkStatus();
  Arena arena;
  // A few bytes can hold any number of rows.
  int rows = 0;
  return lake::ReadRows(
      **file, [](const lake::Field& own, int) { return std::optional<std::string_view>(own.name); },
      [&](const Value& row) {
        return ++rows > 100 ? BadData("enough") : delta_sink::VisitRow(row, arena, visit);
      });
}

}  // namespace

void FuzzIceberg(std::string_view input) {
  using namespace iceberg_sink;
  if (input.starts_with("Obj")) return FuzzAvroFile(input);
  const absl::StatusOr<std::unique_ptr<const Metadata>> parsed = Metadata::Parse(input);
  if (!parsed.ok()) return;
  const Metadata& metadata = **parsed;
  metadata.Ancestry();
  metadata.lent_keys();
  const absl::StatusOr<lake::Layout> layout = metadata.Layout();
  if (!layout.ok()) return;
  ManifestBuilder builder(*layout, {.spec_id = layout->partitioning_id});
  builder.Add(FileFor(*layout));
  const std::string bytes = builder.Bytes(metadata);
  CHECK(ManifestBuilder(*layout, builder.entry()).TakeOver(builder.entry(), bytes));
  FuzzAvroFile(bytes);
}

void FuzzDelta(std::string_view input) {
  using namespace delta_sink;
  std::vector<storage::Listed> files;
  for (const std::string_view name : absl::StrSplit(input, '\n'))
    files.push_back({std::string(name)});
  Segment::In(files).IgnoreError();

  std::map<std::string, std::string> newest;
  const auto keep = [&](std::string_view kind, const Value& action) {
    newest[SubjectOf(kind, action)] = lake::JsonOf(action);
    return absl::OkStatus();
  };
  (input.starts_with("PAR1") ? ForEachActionInCheckpoint(input, keep)
                             : ForEachActionIn(input, keep))
      .IgnoreError();
  std::array<lake::Document, 2> documents;
  const Value protocol = documents[0].Parse(newest["protocol"]).value_or(Value());
  const Value metadata = documents[1].Parse(newest["metaData"]).value_or(Value());
  const absl::StatusOr<lake::Layout> layout = ParseLayout(protocol, metadata);
  if (!layout.ok()) return;
  CHECK_OK(ForEachActionIn(AddAction(FileFor(*layout), *layout, 0), keep));
  CHECK_OK(ForEachActionIn(ActionsToAlter(protocol, metadata, *layout).value(), keep));
}

}  // namespace oncesink
