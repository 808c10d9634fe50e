// Our fields as libparquet's nodes, and back.

#include "modules/parquet/parts.h"

namespace oncesink::parquet {
namespace {

using Kind = Field::Kind;
using lib::LogicalType;
using lib::Repetition;
using lib::Type;
using lib::schema::GroupNode;
using lib::schema::Node;
using lib::schema::NodePtr;

constexpr int kDeepestField = 100;

NodePtr LeafOf(const Field& field, Repetition::type repetition) {
  const auto make = [&](Type::type type,
                        const std::shared_ptr<const LogicalType>& meaning = LogicalType::None(),
                        int length = -1) {
    return lib::schema::PrimitiveNode::Make(field.name, repetition, meaning, type, length,
                                            field.id);
  };
  constexpr auto kMicros = LogicalType::TimeUnit::MICROS;
  switch (field.kind) {
    case Kind::kBoolean:
      return make(Type::BOOLEAN);
    case Kind::kInt8:
    case Kind::kInt16:
      return make(Type::INT32, LogicalType::Int(field.kind == Kind::kInt8 ? 8 : 16, true));
    case Kind::kInt32:
      return make(Type::INT32);
    case Kind::kInt64:
      return make(Type::INT64);
    case Kind::kFloat:
      return make(Type::FLOAT);
    case Kind::kDouble:
      return make(Type::DOUBLE);
    case Kind::kDecimal: {
      // Iceberg's specification asks for these three sizes.
      const auto decimal = LogicalType::Decimal(field.size, field.scale);
      if (field.size <= 18) return make(field.size <= 9 ? Type::INT32 : Type::INT64, decimal);
      return make(Type::FIXED_LEN_BYTE_ARRAY, decimal, BytesForDigits(field.size));
    }
    case Kind::kDate:
      return make(Type::INT32, LogicalType::Date());
    case Kind::kTime:
      return make(Type::INT64, LogicalType::Time(false, kMicros));
    case Kind::kTimestamp:
    case Kind::kInstant:
      return make(Type::INT64, LogicalType::Timestamp(field.kind == Kind::kInstant, kMicros));
    case Kind::kString:
      return make(Type::BYTE_ARRAY, LogicalType::String());
    case Kind::kUuid:
      return make(Type::FIXED_LEN_BYTE_ARRAY, LogicalType::UUID(), 16);
    case Kind::kFixed:
      return make(Type::FIXED_LEN_BYTE_ARRAY, LogicalType::None(), field.size);
    default:
      return make(Type::BYTE_ARRAY);
  }
}

NodePtr NodeOf(const Field& field) {
  const Repetition::type repetition =
      field.is_required ? Repetition::REQUIRED : Repetition::OPTIONAL;
  if (field.is_leaf()) return LeafOf(field, repetition);
  lib::schema::NodeVector parts;
  for (const Field& part : field.parts) {
    if (part.leaves() > 0) parts.push_back(NodeOf(part));
  }
  if (!field.is_repeated())
    return GroupNode::Make(field.name, repetition, parts, /*logical_type=*/nullptr, field.id);
  const bool is_list = field.kind == Kind::kList;
  return GroupNode::Make(
      field.name, repetition,
      {GroupNode::Make(is_list ? "list" : "key_value", Repetition::REPEATED, parts)},
      is_list ? LogicalType::List() : LogicalType::Map(), field.id);
}

Kind KindOf(const lib::schema::PrimitiveNode& node) {
  const LogicalType& meaning = *node.logical_type();
  if (meaning.is_decimal()) return Kind::kDecimal;
  switch (node.physical_type()) {
    case Type::BOOLEAN:
      return Kind::kBoolean;
    case Type::INT32:
      return meaning.is_date() ? Kind::kDate : Kind::kInt32;
    case Type::INT64:
      if (!meaning.is_timestamp()) return meaning.is_time() ? Kind::kTime : Kind::kInt64;
      return dynamic_cast<const lib::TimestampLogicalType&>(meaning).is_adjusted_to_utc()
                 ? Kind::kInstant
                 : Kind::kTimestamp;
    case Type::INT96:
      return Kind::kInstant;
    case Type::FLOAT:
      return Kind::kFloat;
    case Type::DOUBLE:
      return Kind::kDouble;
    case Type::FIXED_LEN_BYTE_ARRAY:
      return meaning.is_UUID() ? Kind::kUuid : Kind::kFixed;
    default:
      return meaning.is_string() ? Kind::kString : Kind::kBinary;
  }
}

Field FieldOf(const Node& node, int depth);

// Describes one occurrence of the node, even if it is repeated.
Field OneOf(const Node& node, int depth) {
  if (depth > kDeepestField) throw lib::ParquetException("the schema is nested too deeply");
  Field field = {.name = node.name(), .is_required = !node.is_optional(), .id = node.field_id()};
  if (const auto* leaf = dynamic_cast<const lib::schema::PrimitiveNode*>(&node)) {
    field.kind = KindOf(*leaf);
    if (field.kind == Kind::kFixed) field.size = leaf->type_length();
    if (const auto* decimal =
            dynamic_cast<const lib::DecimalLogicalType*>(leaf->logical_type().get())) {
      field.size = decimal->precision();
      field.scale = decimal->scale();
    }
    return field;
  }
  const auto& group = dynamic_cast<const GroupNode&>(node);
  const LogicalType& meaning = *node.logical_type();
  if (group.field_count() != 1 || !group.field(0)->is_repeated() ||
      !(meaning.is_list() || meaning.is_map())) {
    for (int i = 0; i < group.field_count(); ++i)
      field.parts.push_back(FieldOf(*group.field(i), depth + 1));
    return field;
  }
  Field inner = OneOf(*group.field(0), depth + 1);
  const bool is_struct = inner.kind == Kind::kStruct;
  field.kind = meaning.is_map() && is_struct && inner.parts.size() == 2 ? Kind::kMap : Kind::kList;
  // Older writers made the repeated node the element itself.
  const bool is_wrapper = is_struct && inner.parts.size() == 1 && inner.name != "array" &&
                          !inner.name.ends_with("_tuple");
  if (field.kind == Kind::kMap || is_wrapper) {
    field.parts = std::move(inner.parts);
  } else {
    field.parts.push_back(std::move(inner));
  }
  return field;
}

Field FieldOf(const Node& node, int depth) {
  Field one = OneOf(node, depth);
  if (!node.is_repeated()) return one;
  Field list = {.name = node.name(), .kind = Kind::kList, .is_required = true, .id = one.id};
  list.parts.push_back(std::move(one));
  return list;
}

}  // namespace

std::shared_ptr<GroupNode> RootOf(const Field& schema) {
  return std::static_pointer_cast<GroupNode>(
      NodeOf({.name = "table", .is_required = true, .parts = schema.parts}));
}

Field SchemaOf(const GroupNode& root) {
  Field schema = {.is_required = true};
  for (int i = 0; i < root.field_count(); ++i) schema.parts.push_back(FieldOf(*root.field(i), 1));
  return schema;
}

}  // namespace oncesink::parquet
