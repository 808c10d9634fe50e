#include "record/formats/connect.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "record/decimal.h"

namespace oncesink {
namespace {

using enum DeclaredType;

constexpr std::string_view kStart = R"({"schema":)";
constexpr size_t kMostKnown = 1000;
constexpr size_t kMostKnownBytes = 16 << 20;

constexpr std::pair<std::string_view, DeclaredType> kPlainTypes[] = {
    {"boolean", kBool},   {"int8", kInt16},      {"int16", kInt16},   {"int32", kInt32},
    {"int64", kInt64},    {"float", kFloat},     {"float32", kFloat}, {"double", kDouble},
    {"float64", kDouble}, {"string", kText},     {"bytes", kBytes},   {"array", kStructure},
    {"map", kStructure},  {"struct", kStructure}};

DeclaredType PlainType(std::string_view name) {
  const auto* found =
      std::ranges::find(kPlainTypes, name, [](const auto& entry) { return entry.first; });
  return found != std::end(kPlainTypes) ? found->second : kNone;
}

bool IsEnvelope(const Value& json) {
  if (json.children().size() != 2 || json.Field("payload").is_absent()) return false;
  const Value schema = json.Field("schema");
  return schema.kind() == Value::Kind::kNull || PlainType(schema.Field("type").text()) != kNone;
}

absl::StatusOr<Value> ApplyToScalar(const ConnectType& type, const Value& json, ValueMaker& make) {
  const Meaning& meaning = type.meaning;
  if (json.kind() == Value::Kind::kString && type.is_base64) {
    std::string bytes;
    if (!absl::Base64Unescape(json.text(), &bytes)) return BadData("its text is not base64");
    return make.Bytes(make.arena().Copy(bytes), meaning);
  }
  if (json.kind() == Value::Kind::kString) return make.String(json.text(), meaning);
  const bool has_wrapped = meaning.is_unsigned && json.text().starts_with('-');
  if (json.kind() != Value::Kind::kNumber || (meaning.unit == TimeUnit::kNone && !has_wrapped))
    return json.As(meaning.type == kJson ? kStructure : meaning.type);
  const std::optional<int64_t> count = ParseInt64(json.text());
  if (!count) return BadData("it is not a whole number of 64 bits");
  return make.Integer(*count, meaning);
}

// Fields nearly always come in the schema's order.
const ConnectType* TypeOfPart(const ConnectType& type, const Value& part, size_t index) {
  if (!type.is_struct) return type.parts.empty() ? nullptr : &type.parts.back();
  if (index < type.parts.size() && type.parts[index].field == part.name())
    return &type.parts[index];
  const auto found = std::ranges::find(type.parts, part.name(), &ConnectType::field);
  return found != type.parts.end() ? &*found : nullptr;
}

}  // namespace

ConnectType ConnectType::OfEnvelope(const Value& schema) {
  const std::string_view name = schema.Field("type").text();
  ConnectType type = {.field = std::string(schema.Field("field").text()),
                      .meaning = Meaning::OfConnectName(
                          schema.Field("name").text(), schema.Field("parameters"), PlainType(name)),
                      .is_base64 = name == "bytes",
                      .is_struct = name == "struct"};
  for (const Value& field : schema.Field("fields").children())
    type.parts.push_back(OfEnvelope(field));
  if (name == "map")
    type.parts = {OfEnvelope(schema.Field("keys")), OfEnvelope(schema.Field("values"))};
  if (name == "array") {
    type.parts = {OfEnvelope(schema.Field("items"))};
    type.meaning.type = ArrayOf(type.parts[0].meaning.type);
  }
  return type;
}

ConnectType ConnectType::OfJsonSchema(const Value& schema) {
  // This is how an optional field is written.
  if (const Value choices = schema.Field("oneOf");
      choices.children().size() == 2 && choices.Item(0).Field("type").text() == "null")
    return OfJsonSchema(choices.Item(1));
  const std::string_view plain = schema.Field("connect.type").text();
  const std::string_view name = schema.Field("type").text();
  ConnectType type = {.meaning = Meaning::OfConnectName(schema.Field("title").text(),
                                                        schema.Field("connect.parameters"),
                                                        PlainType(plain.empty() ? name : plain)),
                      .is_base64 = plain == "bytes",
                      .is_struct = name != "array"};
  for (const Value& field : schema.Field("properties").children())
    type.parts.emplace_back(OfJsonSchema(field)).field = field.name();
  if (name == "array") {
    type.parts = {OfJsonSchema(schema.Field("items"))};
    type.meaning.type = ArrayOf(type.parts[0].meaning.type);
  }
  return type;
}

absl::StatusOr<Value> ConnectType::Apply(const Value& json, ValueMaker& make, int depth) const {
  if (!json.is_container()) return ApplyToScalar(*this, json, make);
  // A map whose keys are not strings is a list of pairs.
  const bool holds_pairs = !is_struct && parts.size() == 2 && json.kind() == Value::Kind::kArray;
  const absl::Span<Value> items = make.arena().CopyAll(json.children());
  for (size_t i = 0; i < items.size(); ++i) {
    Value& item = items[i];
    if (holds_pairs && item.children().size() == 2) {
      const absl::Span<Value> pair = make.arena().CopyAll(item.children());
      for (size_t side = 0; side < 2; ++side) {
        ASSIGN_OR_RETURN(pair[side], parts[side].Apply(pair[side], make, depth + 1));
      }
      item = Value::Array(pair);
    } else if (const ConnectType* part = TypeOfPart(*this, item, i)) {
      const absl::StatusOr<Value> typed = part->Apply(item, make, depth + 1);
      if (!typed.ok())
        return is_struct && depth < kMostNamedLevels ? At(item.name(), typed.status()) : typed;
      item = typed->Named(item.name());
    }
  }
  if (json.kind() == Value::Kind::kArray)
    return Value::Array(items).As(IsArray(meaning.type) ? meaning.type : kStructure);
  return meaning.type == kDecimal ? make.ScaledDecimal(Value::Object(items))
                                  : Value::Object(items).As(kStructure);
}

// The schema is most of such a record, and the same in thousands of them.
std::optional<absl::StatusOr<Value>> ConnectJson::ParseIfKnown(std::string_view text,
                                                               ValueMaker& make) {
  const auto known =
      std::ranges::find_if(known_, [&](const Known& k) { return text.starts_with(k.start); });
  if (known == known_.end() || !text.ends_with('}')) return std::nullopt;
  known_.splice(known_.begin(), known_, known);
  const absl::StatusOr<Value> payload = make.json().Parse(
      text.substr(known->start.size(), text.size() - known->start.size() - 1), make.arena());
  if (!payload.ok()) return std::nullopt;
  return known->type.Apply(*payload, make);
}

absl::StatusOr<Value> ConnectJson::Parse(std::string_view text, ValueMaker& make, bool& unwrapped) {
  if (text.starts_with(kStart)) {
    std::optional<absl::StatusOr<Value>> value = ParseIfKnown(text, make);
    unwrapped = value.has_value();
    if (value) return *std::move(value);
  }
  absl::StatusOr<Value> json = make.json().Parse(text, make.arena());
  unwrapped = json.ok() && IsEnvelope(*json);
  if (!unwrapped) return json;

  Known met = {std::string(kStart), ConnectType::OfEnvelope(json->Field("schema"))};
  absl::StatusOr<Value> value = met.type.Apply(json->Field("payload"), make);
  AppendJson(json->Field("schema"), met.start);
  met.start += R"(,"payload":)";
  if (!text.starts_with(met.start)) return value;
  known_bytes_ += met.start.size();
  known_.push_front(std::move(met));
  for (; known_.size() > kMostKnown || known_bytes_ > kMostKnownBytes; known_.pop_back())
    known_bytes_ -= known_.back().start.size();
  return value;
}

}  // namespace oncesink
