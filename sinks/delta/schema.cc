#include "sinks/delta/schema.h"

#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/bytes.h"
#include "base/regex.h"
#include "sinks/lake/json.h"

namespace oncesink::delta_sink {
namespace {

using lake::Field;
using lake::IntegerIn;
using lake::JsonList;
using lake::JsonObject;
using lake::TextIn;
using Kind = Field::Kind;

// An append needs to do nothing for the first six. The others are refused where a table uses them.
constexpr std::array<std::string_view, 11> kFeatures = {
    "appendOnly",       "changeDataFeed",      "timestampNtz", "deletionVectors",
    "domainMetadata",   "vacuumProtocolCheck", "invariants",   "checkConstraints",
    "generatedColumns", "identityColumns",     "columnMapping"};
// By how the key in a column's metadata begins.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kFeaturesOfColumns = {
    {{"delta.invariants", "invariants"},
     {"delta.generationExpression", "generatedColumns"},
     {"delta.identity.", "identityColumns"}}};
constexpr std::array<std::pair<std::string_view, Kind>, 12> kTypes = {
    {{"boolean", Kind::kBoolean},
     {"byte", Kind::kInt8},
     {"short", Kind::kInt16},
     {"integer", Kind::kInt32},
     {"long", Kind::kInt64},
     {"float", Kind::kFloat},
     {"double", Kind::kDouble},
     {"date", Kind::kDate},
     {"timestamp", Kind::kInstant},
     {"timestamp_ntz", Kind::kTimestamp},
     {"string", Kind::kString},
     {"binary", Kind::kBinary}}};

absl::Status Lacking(std::string_view feature, std::string_view where = "") {
  return NeedsOperator("it uses the feature ", Printable(feature, 100), where,
                       ", which oncesink does not implement; write to a table without it");
}

absl::Status CheckFeatures(const Value& protocol, const Value& settings) {
  const int64_t reader = IntegerIn(protocol, "minReaderVersion").value_or(-1);
  const int64_t writer = IntegerIn(protocol, "minWriterVersion").value_or(-1);
  if (reader < 1 || reader > 3 || writer < 1 || writer > 7)
    return NeedsOperator("it needs reader version ", reader, " and writer version ", writer,
                         ", and oncesink knows up to 3 and 7");
  std::set<std::string_view> unknown;
  for (const char* list : {"readerFeatures", "writerFeatures"}) {
    for (const Value& feature : protocol.Field(list).children()) {
      if (!std::ranges::contains(kFeatures, feature.text())) unknown.insert(feature.text());
    }
  }
  if (!unknown.empty()) return Lacking(absl::StrJoin(unknown, " and "));
  for (const Value& setting : settings.children()) {
    const std::string key = absl::AsciiStrToLower(setting.name());
    const std::string where = absl::StrCat(" (", Printable(setting.name(), 100), ")");
    if (key.starts_with("delta.constraints.")) return Lacking("checkConstraints", where);
    if (key == "delta.columnmapping.mode" && !absl::EqualsIgnoreCase(setting.text(), "none"))
      return Lacking("columnMapping", where);
    if (key == "delta.settransactionretentionduration")
      return NeedsOperator(
          "it has delta.setTransactionRetentionDuration, by which other writers would drop the "
          "ledger; unset that property");
  }
  return absl::OkStatus();
}

absl::StatusOr<Field> ParseType(Field field, const Value& type);

absl::StatusOr<Field> ParseMember(const Value& json) {
  static const Regex kLimited = *Regex::Parse(R"((?:var)?char\((\d{1,9})\))");
  ASSIGN_OR_RETURN(Field field, ParseType({.name = std::string(TextIn(json, "name")),
                                           .is_required = TextIn(json, "nullable") == "false"},
                                          json.Field("type")));
  for (const Value& note : json.Field("metadata").children()) {
    for (const auto& [start, feature] : kFeaturesOfColumns) {
      if (note.name().starts_with(start))
        return Lacking(feature, " on column " + Quoted(field.name));
    }
    // Spark stores varchar(n) as a string with this note.
    if (note.name() != "__CHAR_VARCHAR_TYPE_STRING" || field.kind != Kind::kString) continue;
    if (const auto length = kLimited.GroupsIn(note.text()))
      field.size = static_cast<int32_t>(*ParseInt64((*length)[1]));
  }
  return field;
}

absl::StatusOr<Field> ParseType(Field field, const Value& type) {
  const auto add_part = [&](const char* name, const char* key, bool is_required) -> absl::Status {
    ASSIGN_OR_RETURN(field.parts.emplace_back(),
                     ParseType({.name = name, .is_required = is_required}, type.Field(key)));
    return absl::OkStatus();
  };
  const std::string_view kind = TextIn(type, "type");
  const auto* known = std::ranges::find(kTypes, type.text(), [](auto& own) { return own.first; });
  if (kind == "struct") {
    for (const Value& member : type.Field("fields").children()) {
      ASSIGN_OR_RETURN(field.parts.emplace_back(), ParseMember(member));
    }
  } else if (kind == "array") {
    field.kind = Kind::kList;
    RETURN_IF_ERROR(add_part("element", "elementType", TextIn(type, "containsNull") == "false"));
  } else if (kind == "map") {
    field.kind = Kind::kMap;
    RETURN_IF_ERROR(add_part("key", "keyType", true));
    RETURN_IF_ERROR(add_part("value", "valueType", TextIn(type, "valueContainsNull") == "false"));
  } else if (known != kTypes.end()) {
    field.kind = known->second;
  } else if (!type.text().starts_with("decimal") || !lake::ParseTypeText(type.text(), field)) {
    return NeedsOperator("field ", Quoted(field.name), " has the type ",
                         Quoted(type.is_container() ? kind : type.text()),
                         ", which oncesink cannot write");
  }
  return field;
}

bool HasLocalTime(const Field& field) {
  return field.kind == Kind::kTimestamp || std::ranges::any_of(field.parts, HasLocalTime);
}

std::string NewTypeJson(const Field& field, bool has_local_times) {
  if (!field.is_leaf()) {
    return JsonObject()
        .Text("type", "array")
        .Json("elementType", NewTypeJson(field.parts.at(0), has_local_times))
        .Bool("containsNull", true)
        .text();
  }
  const Kind kind = field.kind == Kind::kTimestamp && !has_local_times ? Kind::kString : field.kind;
  const auto* known = std::ranges::find(kTypes, kind, [](auto& own) { return own.second; });
  return lake::JsonText(known != kTypes.end() ? known->first : lake::TypeText(field));
}

std::string SchemaText(const std::vector<std::string>& columns) {
  return JsonObject().Text("type", "struct").Json("fields", JsonList(columns)).text();
}

}  // namespace

absl::StatusOr<lake::Layout> ParseLayout(const Value& protocol, const Value& metadata) {
  RETURN_IF_ERROR(CheckFeatures(protocol, metadata.Field("configuration")));
  lake::Document document;
  const Value schema = document.Parse(TextIn(metadata, "schemaString")).value_or(Value());
  if (TextIn(schema, "type") != "struct") return NeedsOperator("its log has no valid schema");
  lake::Layout layout = {.table_id = std::string(TextIn(metadata, "id"))};
  ASSIGN_OR_RETURN(layout.schema, ParseType(layout.schema, schema));
  for (const Value& column : metadata.Field("partitionColumns").children()) {
    const std::string name(column.text());
    const Field* source = layout.Find({name});
    // Readers disagree on how bytes are spelled there.
    if (source == nullptr || !source->is_leaf() || source->kind == Kind::kBinary)
      return NeedsOperator("oncesink cannot partition by its column ", Quoted(name));
    layout.partitioning.push_back({.source = {name}, .name = name});
  }
  return layout;
}

absl::StatusOr<std::string> ActionsToAlter(const Value& protocol, const Value& metadata,
                                           const lake::Layout& wanted) {
  lake::Document document;
  ASSIGN_OR_RETURN(const Value schema, document.Parse(TextIn(metadata, "schemaString")));
  std::vector<std::string> columns;
  for (const Value& column : schema.Field("fields").children())
    columns.push_back(lake::JsonOf(column));

  // The feature shuts out older readers, so only a table that we have just made is given it.
  std::string actions;
  bool has_local_times = std::ranges::contains(protocol.Field("writerFeatures").children(),
                                               "timestampNtz", &Value::text);
  if (columns.empty() && IntegerIn(protocol, "minWriterVersion") <= 2 &&
      HasLocalTime(wanted.schema)) {
    has_local_times = true;
    actions = R"({"protocol":{"minReaderVersion":3,"minWriterVersion":7,)"
              R"("readerFeatures":["timestampNtz"],)"
              R"("writerFeatures":["appendOnly","invariants","timestampNtz"]}})"
              "\n";
  }
  while (columns.size() < wanted.columns().size()) {
    const Field& column = wanted.columns()[columns.size()];
    columns.push_back(JsonObject()
                          .Text("name", column.name)
                          .Json("type", NewTypeJson(column, has_local_times))
                          .Bool("nullable", true)
                          .Json("metadata", "{}")
                          .text());
  }
  std::vector<std::string> partition_columns;
  for (const lake::PartitionField& field : wanted.partitioning) {
    if (wanted.Find(field.source)->kind == Kind::kBinary)
      return NeedsOperator("sink.partition_by names ", field.text(), ", which holds bytes");
    partition_columns.push_back(lake::JsonText(field.source[0]));
  }
  JsonObject changed = JsonObject()
                           .Text("schemaString", SchemaText(columns))
                           .Json("partitionColumns", JsonList(partition_columns));
  for (const Value& member : metadata.children()) {
    if (member.name() != "schemaString" && member.name() != "partitionColumns" &&
        !member.is_nullish())
      changed.Json(member.name(), lake::JsonOf(member));
  }
  return absl::StrCat(actions, JsonObject().Json("metaData", changed.text()).text(), "\n");
}

std::string ActionsToCreate() {
  absl::BitGen random;
  std::string id;
  // The bits of a random UUID's version and variant are fixed.
  AppendBigEndian((absl::Uniform<uint64_t>(random) & ~uint64_t{0xF000}) | 0x4000, id);
  AppendBigEndian(absl::Uniform<uint64_t>(random) >> 2 | uint64_t{1} << 63, id);
  const JsonObject metadata = JsonObject()
                                  .Text("id", UuidText(id))
                                  .Json("format", R"({"provider":"parquet","options":{}})")
                                  .Text("schemaString", SchemaText({}))
                                  .Json("partitionColumns", "[]")
                                  .Json("configuration", "{}")
                                  .Number("createdTime", absl::ToUnixMillis(absl::Now()));
  return absl::StrCat(R"({"protocol":{"minReaderVersion":1,"minWriterVersion":2}})", "\n",
                      JsonObject().Json("metaData", metadata.text()).text(), "\n");
}

}  // namespace oncesink::delta_sink
