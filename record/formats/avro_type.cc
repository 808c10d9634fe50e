#include "record/formats/avro_type.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "record/decimal.h"

namespace oncesink {
namespace {

using Kind = AvroType::Kind;

struct Builtin {
  std::string_view name;
  Kind kind;
  DeclaredType type;
};

constexpr Builtin kBuiltins[] = {{"null", Kind::kNull, DeclaredType::kNone},
                                 {"boolean", Kind::kBoolean, DeclaredType::kBool},
                                 {"int", Kind::kInt, DeclaredType::kInt32},
                                 {"long", Kind::kLong, DeclaredType::kInt64},
                                 {"float", Kind::kFloat, DeclaredType::kFloat},
                                 {"double", Kind::kDouble, DeclaredType::kDouble},
                                 {"bytes", Kind::kBytes, DeclaredType::kBytes},
                                 {"string", Kind::kString, DeclaredType::kText},
                                 {"record", Kind::kRecord, DeclaredType::kStructure},
                                 {"error", Kind::kRecord, DeclaredType::kStructure},
                                 {"enum", Kind::kEnum, DeclaredType::kText},
                                 {"array", Kind::kArray, DeclaredType::kStructure},
                                 {"map", Kind::kMap, DeclaredType::kStructure},
                                 {"fixed", Kind::kFixed, DeclaredType::kBytes}};

struct Logical {
  std::string_view name;
  Kind kind;
  Meaning meaning;
};

constexpr Logical kLogicals[] = {
    {"decimal", Kind::kBytes, {DeclaredType::kDecimal}},
    {"decimal", Kind::kFixed, {DeclaredType::kDecimal}},
    {"big-decimal", Kind::kBytes, {DeclaredType::kDecimal}},
    {"uuid", Kind::kString, {DeclaredType::kUuid}},
    {"uuid", Kind::kFixed, {DeclaredType::kUuid}},
    {"date", Kind::kInt, {DeclaredType::kDate, TimeUnit::kDays}},
    {"time-millis", Kind::kInt, {DeclaredType::kTime, TimeUnit::kMillis}},
    {"time-micros", Kind::kLong, {DeclaredType::kTime, TimeUnit::kMicros}},
    {"timestamp-millis", Kind::kLong, {DeclaredType::kInstant, TimeUnit::kMillis}},
    {"timestamp-micros", Kind::kLong, {DeclaredType::kInstant, TimeUnit::kMicros}},
    {"timestamp-nanos", Kind::kLong, {DeclaredType::kInstant, TimeUnit::kNanos}},
    {"local-timestamp-millis", Kind::kLong, {DeclaredType::kTimestamp, TimeUnit::kMillis}},
    {"local-timestamp-micros", Kind::kLong, {DeclaredType::kTimestamp, TimeUnit::kMicros}},
    {"local-timestamp-nanos", Kind::kLong, {DeclaredType::kTimestamp, TimeUnit::kNanos}},
    {"duration", Kind::kFixed, {DeclaredType::kInterval}}};

// As the specification asks, a logical type that does not fit its base is ignored.
void AddMeaning(const Value& json, std::string_view full_name, AvroType& type) {
  const std::string_view name = json.Field("logicalType").text();
  const auto* logical = std::ranges::find_if(
      kLogicals, [&](const Logical& l) { return l.name == name && l.kind == type.kind; });
  if (logical != std::end(kLogicals) && (name != "duration" || type.size == 12)) {
    type.meaning = logical->meaning;
    type.meaning.size = static_cast<int32_t>(std::clamp<int64_t>(
        ParseInt64(json.Field("scale").text()).value_or(0), INT32_MIN, INT32_MAX));
    type.nests_decimal = name == "big-decimal";
    return;
  }
  // Kafka Connect's Avro converter adds these.
  const std::string_view narrow = json.Field("connect.type").text();
  if (narrow == "int8" || narrow == "int16") type.meaning.type = DeclaredType::kInt16;
  const Value connect_name = json.Field("connect.name");
  type.meaning = Meaning::OfConnectName(connect_name.is_absent() ? full_name : connect_name.text(),
                                        json.Field("connect.parameters"), type.meaning.type);
}

class TypeParser {
 public:
  explicit TypeParser(std::deque<AvroType>& types) : types_(types) {}

  absl::StatusOr<const AvroType*> Parse(const Value& json, std::string_view space) {
    if (json.kind() == Value::Kind::kArray) return ParseUnion(json, space);
    const Value name = json.kind() == Value::Kind::kObject ? json.Field("type") : json;
    if (name.is_container()) return Parse(name, space);
    if (name.kind() != Value::Kind::kString) return BadData("a type is missing");
    const auto* builtin = std::ranges::find(kBuiltins, name.text(), &Builtin::name);
    const bool is_bare = json.kind() == Value::Kind::kString;
    if (builtin == std::end(kBuiltins) || (is_bare && builtin->kind > Kind::kString))
      return Find(name.text(), space);

    AvroType& type = types_.emplace_back(builtin->kind, Meaning{builtin->type});
    std::string full_name;
    if (type.kind == Kind::kRecord || type.kind == Kind::kEnum || type.kind == Kind::kFixed) {
      const Value own_space = json.Field("namespace");
      full_name = Qualified(json.Field("name").text(),
                            own_space.kind() == Value::Kind::kString ? own_space.text() : space);
      named_[full_name] = &type;
      const size_t dot = full_name.rfind('.');
      space = std::string_view(full_name).substr(0, dot == std::string::npos ? 0 : dot);
    }
    RETURN_IF_ERROR(ParseParts(json, space, type));
    AddMeaning(json, full_name, type);
    return &type;
  }

 private:
  static std::string Qualified(std::string_view name, std::string_view space) {
    return name.contains('.') || space.empty() ? std::string(name) : absl::StrCat(space, ".", name);
  }

  absl::StatusOr<const AvroType*> Find(std::string_view name, std::string_view space) const {
    for (const std::string& candidate : {Qualified(name, space), std::string(name)}) {
      if (const auto found = named_.find(candidate); found != named_.end()) return found->second;
    }
    return BadData("the type ", Quoted(name), " is not defined");
  }

  absl::StatusOr<const AvroType*> ParseUnion(const Value& json, std::string_view space) {
    AvroType& type = types_.emplace_back(Kind::kUnion);
    for (const Value& branch : json.children()) {
      ASSIGN_OR_RETURN(const AvroType* part, Parse(branch, space));
      if (part->kind == Kind::kUnion) return BadData("a union holds a union");
      type.parts.push_back(part);
      if (part->kind == Kind::kNull) continue;
      // A column for values of several types must be able to hold any.
      type.meaning.type =
          type.meaning.type == DeclaredType::kNone ? part->meaning.type : DeclaredType::kStructure;
    }
    return &type;
  }

  absl::Status ParseParts(const Value& json, std::string_view space, AvroType& type) {
    if (type.kind == Kind::kRecord) {
      for (const Value& field : json.Field("fields").children()) {
        const absl::StatusOr<const AvroType*> part = Parse(field.Field("type"), space);
        RETURN_IF_ERROR(At(field.Field("name").text(), part.status()));
        type.names.emplace_back(field.Field("name").text());
        type.parts.push_back(*part);
      }
    } else if (type.kind == Kind::kEnum) {
      for (const Value& symbol : json.Field("symbols").children())
        type.names.emplace_back(symbol.text());
    } else if (type.kind == Kind::kArray || type.kind == Kind::kMap) {
      ASSIGN_OR_RETURN(const AvroType* item,
                       Parse(json.Field(type.kind == Kind::kMap ? "values" : "items"), space));
      type.parts = {item};
      if (type.kind == Kind::kArray) type.meaning.type = ArrayOf(item->meaning.type);
    } else if (type.kind == Kind::kFixed) {
      const int64_t size = ParseInt64(json.Field("size").text()).value_or(-1);
      if (size < 0) return BadData("a fixed has no size");
      type.size = size;
    }
    return absl::OkStatus();
  }

  std::deque<AvroType>& types_;
  std::map<std::string, const AvroType*> named_;
};

}  // namespace

absl::StatusOr<const AvroType*> ParseAvroTypes(absl::Span<const SchemaText> texts,
                                               std::deque<AvroType>& types) {
  TypeParser parser(types);
  JsonParser json;
  const AvroType* last = nullptr;
  for (const SchemaText& text : texts) {
    Arena arena;
    ASSIGN_OR_RETURN(const Value parsed, json.Parse(arena.Copy(text.text), arena));
    ASSIGN_OR_RETURN(last, parser.Parse(parsed, ""));
  }
  return last;
}

}  // namespace oncesink
