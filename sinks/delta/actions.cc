#include "sinks/delta/actions.h"

#include "absl/strings/str_split.h"
#include "clients/url.h"
#include "sinks/lake/cell.h"
#include "sinks/lake/json.h"

namespace oncesink::delta_sink {
namespace {

using lake::JsonObject;
using lake::TextIn;

// A checkpoint's map is an array of pairs, where a commit has an object.
Value WithMapsAsObjects(const Value& value, Arena& arena) {
  constexpr std::array<std::string_view, 4> kMaps = {"partitionValues", "tags", "configuration",
                                                     "options"};
  if (!value.is_container()) return value;
  const bool is_map =
      value.kind() == Value::Kind::kArray && std::ranges::contains(kMaps, value.name());
  const absl::Span<Value> parts = arena.CopyAll(value.children());
  for (Value& part : parts)
    part = is_map ? part.Item(1).Named(part.Item(0).text()) : WithMapsAsObjects(part, arena);
  return (is_map || value.kind() == Value::Kind::kObject ? Value::Object(parts)
                                                         : Value::Array(parts))
      .Named(value.name());
}

std::string TimeIn(const char* format, int64_t micros) {
  return absl::FormatTime(format, absl::FromUnixMicros(micros), absl::UTCTimeZone());
}

// Spells the cells of one file, as JSON.
class Speller {
 public:
  std::string PartitionValue(const lake::Field& field, std::string_view cell) {
    if (field.kind == lake::Field::Kind::kInstant)
      return lake::JsonText(TimeIn("%E4Y-%m-%dT%H:%M:%E6SZ", lake::NumberIn<int64_t>(cell)));
    if (field.kind == lake::Field::Kind::kTimestamp)
      return lake::JsonText(TimeIn("%E4Y-%m-%d %H:%M:%E6S", lake::NumberIn<int64_t>(cell)));
    return lake::JsonText(ValueOf(field, cell).text());
  }

  // Returns nothing where readers keep no bound, or JSON cannot hold it.
  std::string Bound(const lake::Field& field, const std::optional<std::string>& cell,
                    bool is_upper) {
    using enum lake::Field::Kind;
    if (!cell || field.kind == kBoolean || field.kind == kBinary) return "";
    if (field.kind == kInstant || field.kind == kTimestamp) {
      // Readers keep only milliseconds, so the upper one is rounded up.
      const std::string text =
          TimeIn("%E4Y-%m-%dT%H:%M:%E3S", lake::NumberIn<int64_t>(*cell) + (is_upper ? 999 : 0));
      if (text.starts_with("10000")) return "";
      return lake::JsonText(field.kind == kInstant ? text + "Z" : text);
    }
    const Value value = ValueOf(field, *cell);
    const bool is_infinite =
        (field.kind == kFloat || field.kind == kDouble) && value.kind() != Value::Kind::kNumber;
    return is_infinite ? "" : lake::JsonOf(value);
  }

 private:
  Value ValueOf(const lake::Field& field, std::string_view cell) {
    return lake::ValueOfCell(field, cell, make_).value();
  }

  Arena arena_;
  JsonParser json_;
  ValueMaker make_{arena_, json_};
};

// Nests what `of_leaf` says of each leaf as the schema is nested. It takes the leaf's number.
std::string ByColumn(const lake::Field& parent, size_t first_leaf,
                     absl::FunctionRef<std::string(size_t)> of_leaf) {
  JsonObject object;
  for (const lake::Field& field : parent.parts) {
    if (!field.is_repeated()) {
      const std::string json =
          field.is_leaf() ? of_leaf(first_leaf) : ByColumn(field, first_leaf, of_leaf);
      if (!json.empty() && json != "{}") object.Json(field.name, json);
    }
    first_leaf += field.leaves();
  }
  return object.text();
}

std::string StatisticsOf(const lake::DataFile& file, const lake::Layout& layout, Speller& speller) {
  const std::vector<lake::Leaf> leaves = lake::LeavesOf(layout.schema);
  const auto each = [&](auto spell) {
    return ByColumn(layout.schema, 0, [&](size_t i) {
      const bool has_any =
          i < file.statistics.size() && !std::ranges::contains(layout.partitioning, leaves[i].path,
                                                               &lake::PartitionField::source);
      return has_any ? spell(*leaves[i].field, file.statistics[i]) : std::string();
    });
  };
  const auto bounds = [&](bool is_upper) {
    return each([&](const lake::Field& field, const lake::Statistics& own) {
      // Readers disagree on where NaN sorts.
      if (own.nans() > 0) return std::string();
      return speller.Bound(field, is_upper ? own.Upper(field) : own.Lower(field), is_upper);
    });
  };
  return JsonObject()
      .Number("numRecords", file.rows)
      .Json("minValues", bounds(false))
      .Json("maxValues", bounds(true))
      .Json("nullCount", each([](const lake::Field& /*field*/, const lake::Statistics& own) {
              return absl::StrCat(own.nulls());
            }))
      .text();
}

}  // namespace

absl::Status ForEachActionIn(std::string_view commit, VisitAction visit) {
  lake::Document document;
  for (const std::string_view line : absl::StrSplit(commit, '\n', absl::SkipWhitespace())) {
    const absl::StatusOr<Value> parsed = document.Parse(line);
    if (!parsed.ok()) return NeedsOperator("a line is ", parsed.status().message());
    for (const Value& action : parsed->children()) {
      if (action.kind() == Value::Kind::kObject) RETURN_IF_ERROR(visit(action.name(), action));
    }
  }
  return absl::OkStatus();
}

absl::Status VisitRow(const Value& row, Arena& arena, VisitAction visit) {
  arena.Clear();
  for (const Value& action : row.children()) {
    if (action.kind() == Value::Kind::kObject)
      RETURN_IF_ERROR(visit(action.name(), WithMapsAsObjects(action, arena)));
  }
  return absl::OkStatus();
}

std::string SubjectOf(std::string_view kind, const Value& action) {
  if (kind == "protocol" || kind == "metaData") return std::string(kind);
  if (kind == "txn") return absl::StrCat("txn ", TextIn(action, "appId"));
  if (kind == "domainMetadata") return absl::StrCat("domain ", TextIn(action, "domain"));
  if (kind != "add" && kind != "remove") return "";
  // The same file under another deletion vector is another subject.
  const Value vector = action.Field("deletionVector");
  return absl::StrCat("file ", TextIn(vector, "storageType"), TextIn(vector, "pathOrInlineDv"), "@",
                      TextIn(vector, "offset"), " ", PercentDecoded(TextIn(action, "path")));
}

std::string AddAction(const lake::DataFile& file, const lake::Layout& layout, int64_t now_ms) {
  Speller speller;
  JsonObject partition;
  for (const auto [field, cell] : std::views::zip(layout.partitioning, file.partition))
    partition.Json(field.name,
                   cell ? speller.PartitionValue(*layout.Find(field.source), *cell) : "null");
  const JsonObject add = JsonObject()
                             .Text("path", file.name)
                             .Json("partitionValues", partition.text())
                             .Number("size", file.size)
                             .Number("modificationTime", now_ms)
                             .Bool("dataChange", true)
                             .Text("stats", StatisticsOf(file, layout, speller));
  return JsonObject().Json("add", add.text()).text() + "\n";
}

}  // namespace oncesink::delta_sink
