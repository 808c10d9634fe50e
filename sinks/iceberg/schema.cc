#include "sinks/iceberg/schema.h"

#include "base/regex.h"
#include "sinks/lake/json.h"
#include "sinks/lake/partitioning.h"

namespace oncesink::iceberg_sink {
namespace {

using lake::Field;
using lake::IntegerIn;
using lake::PartitionField;
using lake::TextIn;
using Kind = Field::Kind;

int32_t SmallIn(const Value& object, std::string_view name) {
  const int64_t number = IntegerIn(object, name).value_or(-1);
  return std::in_range<int32_t>(number) ? static_cast<int32_t>(number) : -1;
}

absl::StatusOr<Field> ParseType(Field field, const Value& type) {
  const auto add_part = [&](const Value& holder, std::string_view name, std::string_view id,
                            bool is_required, const Value& own_type) -> absl::Status {
    const Field part = {
        .name = std::string(name), .is_required = is_required, .id = SmallIn(holder, id)};
    if (part.id < 0) return NeedsOperator("field ", Quoted(name), " has no ID");
    ASSIGN_OR_RETURN(field.parts.emplace_back(), ParseType(part, own_type));
    return absl::OkStatus();
  };
  const auto is_true = [](const Value& holder, std::string_view name) {
    return TextIn(holder, name) == "true";
  };
  const std::string_view kind = TextIn(type, "type");
  if (kind == "struct") {
    for (const Value& own : type.Field("fields").children())
      RETURN_IF_ERROR(
          add_part(own, TextIn(own, "name"), "id", is_true(own, "required"), own.Field("type")));
  } else if (kind == "list") {
    field.kind = Kind::kList;
    RETURN_IF_ERROR(add_part(type, "element", "element-id", is_true(type, "element-required"),
                             type.Field("element")));
  } else if (kind == "map") {
    field.kind = Kind::kMap;
    RETURN_IF_ERROR(add_part(type, "key", "key-id", true, type.Field("key")));
    RETURN_IF_ERROR(
        add_part(type, "value", "value-id", is_true(type, "value-required"), type.Field("value")));
  } else if (!lake::ParseTypeText(type.text(), field) || field.kind == Kind::kInt8 ||
             field.kind == Kind::kInt16) {
    return NeedsOperator("field ", Quoted(field.name), " has the type ",
                         Quoted(type.is_container() ? kind : type.text()),
                         ", which oncesink cannot write");
  }
  return field;
}

// Finds a field through structs alone.
bool FindPath(const Field& parent, int32_t id, std::vector<std::string>& path) {
  for (const Field& field : parent.parts) {
    path.push_back(field.name);
    if (field.id == id || (!field.is_repeated() && FindPath(field, id, path))) return true;
    path.pop_back();
  }
  return false;
}

absl::StatusOr<PartitionField> ParsePartition(const Value& json, const lake::Layout& layout) {
  static const Regex kTransform = *Regex::Parse(R"(([a-z]+)(?:\[(\d{1,10})\])?)");
  PartitionField field = {.name = std::string(TextIn(json, "name")),
                          .id = SmallIn(json, "field-id")};
  const std::string_view text = TextIn(json, "transform");
  const auto parts = kTransform.GroupsIn(text);
  const auto* known = std::ranges::find(lake::kTransformNames, parts ? (*parts)[1] : "");
  const auto refuse = [&] {
    return NeedsOperator("partition field ", Quoted(field.name), " has the transform ",
                         Quoted(text), ", which oncesink cannot compute for its source");
  };
  if (known == lake::kTransformNames.end()) return refuse();
  using enum PartitionField::Transform;
  field.transform = static_cast<PartitionField::Transform>(known - lake::kTransformNames.begin());
  if ((field.transform == kBucket || field.transform == kTruncate) &&
      (!absl::SimpleAtoi((*parts)[2], &field.parameter) || field.parameter < 1))
    return refuse();
  const bool is_found = FindPath(layout.schema, SmallIn(json, "source-id"), field.source);
  if (field.transform == kVoid) return field;
  const Field* source = is_found ? layout.Find(field.source) : nullptr;
  if (source == nullptr || !lake::CanTransform(field, *source)) return refuse();
  return field;
}

std::string NewTypeJson(Field& field, int64_t& last_id) {
  if (field.is_leaf()) return lake::JsonText(lake::TypeText(field));
  Field& element = field.parts.at(0);
  element.id = static_cast<int32_t>(++last_id);
  return lake::JsonObject()
      .Text("type", "list")
      .Number("element-id", element.id)
      .Bool("element-required", false)
      .Json("element", NewTypeJson(element, last_id))
      .text();
}

}  // namespace

absl::StatusOr<lake::Layout> ParseLayout(const Value& schema, const Value& spec) {
  lake::Layout layout = {.partitioning_id = SmallIn(spec, "spec-id")};
  if (TextIn(schema, "type") != "struct" || layout.partitioning_id < 0)
    return NeedsOperator("its metadata lacks the current schema or partition spec");
  ASSIGN_OR_RETURN(layout.schema, ParseType(layout.schema, schema));
  for (const Value& field : spec.Field("fields").children()) {
    ASSIGN_OR_RETURN(PartitionField own, ParsePartition(field, layout));
    layout.partitioning.push_back(std::move(own));
  }
  const absl::Span<const Value> identifiers = schema.Field("identifier-field-ids").children();
  for (const Field& column : layout.columns()) {
    if (std::ranges::contains(identifiers, absl::StrCat(column.id), &Value::text))
      layout.key.push_back(column.name);
  }
  // A part of a key would make rows replace each other, so one with nested fields is none.
  if (layout.key.size() != identifiers.size()) layout.key.clear();
  return layout;
}

std::string NewColumnJson(Field& column, int64_t& last_id) {
  column.id = static_cast<int32_t>(++last_id);
  return lake::JsonObject()
      .Number("id", column.id)
      .Text("name", column.name)
      .Bool("required", column.is_required)
      .Json("type", NewTypeJson(column, last_id))
      .text();
}

std::string NewPartitionJson(const PartitionField& field, const lake::Layout& layout, int64_t id) {
  const std::string_view transform = lake::kTransformNames.at(std::to_underlying(field.transform));
  std::string name = field.source.at(0);
  if (field.transform != PartitionField::Transform::kIdentity) {
    absl::StrAppend(&name, "_", transform);
    if (field.parameter > 0) absl::StrAppend(&name, "_", field.parameter);
    // Only an identity may have a column's name.
    while (layout.Find({name}) != nullptr) name += '_';
  }
  return lake::JsonObject()
      .Number("source-id", layout.Find(field.source)->id)
      .Number("field-id", id)
      .Text("name", name)
      .Text("transform", field.parameter > 0 ? absl::StrCat(transform, "[", field.parameter, "]")
                                             : std::string(transform))
      .text();
}

}  // namespace oncesink::iceberg_sink
