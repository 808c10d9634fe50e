#include "record/formats/protobuf.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "base/civil.h"
#include "google/protobuf/dynamic_message.h"
#include "google/protobuf/unknown_field_set.h"
#include "record/decimal.h"
#include "record/formats/protobuf_files.h"

namespace oncesink {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;
using enum DeclaredType;

constexpr int kSingular = -1;

constexpr std::pair<std::string_view, DeclaredType> kScalarMessages[] = {
    {"google.protobuf.Timestamp", kInstant}, {"google.protobuf.Duration", kInterval},
    {"google.protobuf.FieldMask", kText},    {"google.type.Date", kDate},
    {"google.type.TimeOfDay", kTime},        {"google.type.Decimal", kDecimal},
    {"confluent.type.Decimal", kDecimal}};

bool IsWrapper(const pb::Descriptor& type) {
  return type.file()->name() == "google/protobuf/wrappers.proto";
}

DeclaredType TypeOf(const Field& field);

DeclaredType TypeOf(const pb::Descriptor& type) {
  if (IsWrapper(type)) return TypeOf(*type.field(0));
  const auto* known = std::ranges::find(kScalarMessages, type.full_name(),
                                        [](const auto& entry) { return entry.first; });
  return known != std::end(kScalarMessages) ? known->second : kStructure;
}

// Of one item, if the field is repeated.
DeclaredType TypeOf(const Field& field) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return kInt32;
    case Field::CPPTYPE_UINT32:
    case Field::CPPTYPE_INT64:
      return kInt64;
    case Field::CPPTYPE_UINT64:
      return kDecimal;
    case Field::CPPTYPE_FLOAT:
      return kFloat;
    case Field::CPPTYPE_DOUBLE:
      return kDouble;
    case Field::CPPTYPE_BOOL:
      return kBool;
    case Field::CPPTYPE_ENUM:
      return kText;
    case Field::CPPTYPE_STRING:
      return field.type() == Field::TYPE_BYTES ? kBytes : kText;
    case Field::CPPTYPE_MESSAGE:
      return TypeOf(*field.message_type());
  }
  std::unreachable();
}

class Converter {
 public:
  explicit Converter(ValueMaker& make) : make_(make) {}

  absl::StatusOr<Value> Convert(const pb::Message& message, int depth) {
    const pb::Descriptor& type = *message.GetDescriptor();
    RETURN_IF_ERROR(make_.Spend(type.field_count() * sizeof(Value), depth, /*values=*/0));
    // The library sets aside what does not fit a field, which would then look unset.
    const pb::UnknownFieldSet& unknown = message.GetReflection()->GetUnknownFields(message);
    for (int i = 0; i < unknown.field_count(); ++i) {
      if (const Field* field = type.FindFieldByNumber(unknown.field(i).number()))
        return BadData(field->name(),
                       " holds what its type does not allow; was it written with this schema?");
    }
    const absl::Span<Value> fields = make_.arena().Make<Value>(type.field_count());
    for (int i = 0; i < type.field_count(); ++i) {
      const Field& field = *type.field(i);
      const absl::StatusOr<Value> value = ConvertField(message, field, depth + 1);
      if (!value.ok()) return depth < kMostNamedLevels ? At(field.name(), value.status()) : value;
      RETURN_IF_ERROR(make_.Spend(field.name().size(), depth, /*values=*/0));
      fields[i] = value->Named(field.name());
    }
    return Simplify(type, Value::Object(fields).As(kStructure));
  }

 private:
  absl::StatusOr<Value> ConvertField(const pb::Message& message, const Field& field, int depth) {
    const pb::Reflection& reflection = *message.GetReflection();
    if (!field.is_repeated()) {
      const bool is_in_map = field.containing_type()->map_key() != nullptr;
      const bool is_unset =
          field.has_presence() && !is_in_map && !reflection.HasField(message, &field);
      return is_unset ? Value::Null().As(TypeOf(field))
                      : ConvertItem(message, field, kSingular, depth);
    }
    const int count = reflection.FieldSize(message, &field);
    RETURN_IF_ERROR(make_.Spend(count * sizeof(Value), depth));
    const absl::Span<Value> items = make_.arena().Make<Value>(count);
    for (int i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(items[i], ConvertItem(message, field, i, depth));
    }
    if (!field.is_map()) return Value::Array(items).As(ArrayOf(TypeOf(field)));
    for (Value& entry : items) entry = entry.children()[1].Named(entry.children()[0].text());
    // The library's order differs from run to run, and a repeated request must not.
    std::ranges::stable_sort(items, {}, &Value::name);
    return Value::Object(items).As(kStructure);
  }

  absl::StatusOr<Value> ConvertItem(const pb::Message& m, const Field& field, int index,
                                    int depth) {
    RETURN_IF_ERROR(make_.Spend(0, depth));
    const pb::Reflection& r = *m.GetReflection();
    const auto get = [&](auto singular, auto repeated) {
      return index == kSingular ? (r.*singular)(m, &field) : (r.*repeated)(m, &field, index);
    };
    using R = pb::Reflection;
    switch (field.cpp_type()) {
      case Field::CPPTYPE_INT32:
        return make_.Integer(get(&R::GetInt32, &R::GetRepeatedInt32), {kInt32});
      case Field::CPPTYPE_UINT32:
        return make_.Integer(get(&R::GetUInt32, &R::GetRepeatedUInt32), {kInt64});
      case Field::CPPTYPE_INT64:
        return make_.Integer(get(&R::GetInt64, &R::GetRepeatedInt64), {kInt64});
      case Field::CPPTYPE_UINT64:
        return make_.Unsigned(get(&R::GetUInt64, &R::GetRepeatedUInt64));
      case Field::CPPTYPE_FLOAT:
        return make_.Float(get(&R::GetFloat, &R::GetRepeatedFloat));
      case Field::CPPTYPE_DOUBLE:
        return make_.Double(get(&R::GetDouble, &R::GetRepeatedDouble));
      case Field::CPPTYPE_BOOL:
        return Value::Bool(get(&R::GetBool, &R::GetRepeatedBool)).As(kBool);
      case Field::CPPTYPE_ENUM: {
        const int number = get(&R::GetEnumValue, &R::GetRepeatedEnumValue);
        const pb::EnumValueDescriptor* symbol = field.enum_type()->FindValueByNumber(number);
        if (symbol == nullptr) return make_.Integer(number, {kText});
        RETURN_IF_ERROR(make_.Spend(symbol->name().size(), depth, /*values=*/0));
        return Value::String(symbol->name()).As(kText);
      }
      case Field::CPPTYPE_STRING: {
        const std::string_view bytes =
            make_.arena().Copy(get(&R::GetString, &R::GetRepeatedString));
        RETURN_IF_ERROR(make_.Spend(bytes.size(), depth, /*values=*/0));
        return field.type() == Field::TYPE_BYTES ? make_.Bytes(bytes, {kBytes})
                                                 : make_.String(bytes, {kText});
      }
      case Field::CPPTYPE_MESSAGE:
        return Convert(
            index == kSingular ? r.GetMessage(m, &field) : r.GetRepeatedMessage(m, &field, index),
            depth);
    }
    std::unreachable();
  }

  // Turns a well-known message into what it stands for.
  absl::StatusOr<Value> Simplify(const pb::Descriptor& type, const Value& object) {
    if (!type.full_name().starts_with("google.") && !type.full_name().starts_with("confluent."))
      return object;
    if (IsWrapper(type)) return object.children()[0];
    if (type.file()->name() == "google/protobuf/struct.proto" && type.map_key() == nullptr) {
      const auto* set = std::ranges::find_if_not(object.children(), &Value::is_nullish);
      return (set == object.children().end() || set->name() == "null_value" ? Value::Null() : *set)
          .As(kStructure);
    }
    const auto number = [&](std::string_view name) {
      return ParseInt64(object.Field(name).text()).value_or(0);
    };
    const int64_t nanos = number("nanos");
    const int64_t seconds = number("seconds");
    const DeclaredType scalar = TypeOf(type);
    const bool signs_differ =
        scalar == kInterval ? (seconds < 0 && nanos > 0) || (seconds > 0 && nanos < 0) : nanos < 0;
    if (scalar != kStructure && (signs_differ || std::abs(nanos) >= kNanosPerSecond))
      return BadData("nanos is out of range");
    switch (scalar) {
      case kInstant:
        return make_.Moment(seconds, nanos, kInstant);
      case kInterval:
        return make_.Interval(0, 0, seconds, nanos);
      case kDate:
        return make_.Date(number("year"), static_cast<int>(number("month")),
                          static_cast<int>(number("day")));
      case kTime:
        return make_.TimeOfDay(number("hours") * 3600 + number("minutes") * 60 + seconds, nanos);
      case kDecimal:
        return Decimal(object);
      case kText: {
        const auto append = [](std::string* out, const Value& path) { *out += path.text(); };
        return make_.String(
            make_.arena().Copy(absl::StrJoin(object.Field("paths").children(), ",", append)),
            {kText});
      }
      default:
        return object;
    }
  }

  absl::StatusOr<Value> Decimal(const Value& object) {
    const Value digits = object.Field("value");
    if (digits.text().empty()) return Value::Number("0").As(kDecimal);
    if (digits.kind() == Value::Kind::kBytes) return make_.ScaledDecimal(object);
    return (IsJsonNumber(digits.text()) ? Value::Number(digits.text()) : digits).As(kDecimal);
  }

  ValueMaker& make_;
};

// Apicurio's serializer writes the message's name where Confluent's writes its indexes: a length,
// and then a message whose first field is that name.
bool StartsWithMessageName(std::string_view data) {
  return data.size() > 3 && data[1] == '\n' && data[2] > 0 && data[0] == data[2] + 2;
}

class ProtobufSchema final : public Schema {
 public:
  absl::Status Parse(absl::Span<const SchemaText> texts) {
    ASSIGN_OR_RETURN(file_, BuildProtobufFiles(texts, pool_));
    return absl::OkStatus();
  }

  SchemaType type() const override { return SchemaType::kProtobuf; }

  absl::StatusOr<Value> Decode(std::string_view data, std::optional<std::string_view> frame,
                               ValueMaker& make) const override {
    ByteReader indexes(frame.value_or(data));
    const pb::Descriptor* type = FindMessage(indexes);
    if (type == nullptr && !frame && StartsWithMessageName(data))
      return BadData(
          "it has Apicurio's framing, which names its Protobuf message, and only Confluent's can "
          "be read; have the producer write message indexes");
    if (type == nullptr) return BadData("the frame names a message that the schema does not have");
    if (!frame) data = indexes.Rest();
    if (data.size() > kMaxProtobufBytes)
      return BadData("a Protobuf message may be ", kMaxProtobufBytes >> 20, " MiB at most");
    pb::Arena scratch;
    pb::Message* message = factory_.GetPrototype(type)->New(&scratch);
    if (!message->ParsePartialFromString(data) || !message->IsInitialized())
      return BadData("not a valid ", type->full_name(),
                     ", or nested more than 100 deep; was it written with this schema?");
    return Converter(make).Convert(*message, 0);
  }

 private:
  // A count and that many indexes are a path through the file's messages. None means the first.
  const pb::Descriptor* FindMessage(ByteReader& indexes) const {
    const int64_t count = indexes.has_more() ? indexes.SignedVarint() : 0;
    const pb::Descriptor* type = nullptr;
    for (int64_t i = 0; i < std::max<int64_t>(count, 1); ++i) {
      const int64_t index = count > 0 ? indexes.SignedVarint() : 0;
      if (count < 0 || !indexes.ok() || index < 0) return nullptr;
      if (type != nullptr) {
        type = FindNested(*type, index);
      } else if (index < file_.descriptor->message_type_count()) {
        type = file_.descriptor->message_type(static_cast<int>(index));
      }
      if (type == nullptr) return nullptr;
    }
    return type;
  }

  // Confluent's readers count the messages that the registry's text declares.
  const pb::Descriptor* FindNested(const pb::Descriptor& outer, int64_t index) const {
    int64_t declared = 0;
    for (int i = 0; i < outer.nested_type_count(); ++i) {
      const pb::Descriptor* nested = outer.nested_type(i);
      if (file_.implied_types.contains(nested->full_name())) continue;
      if (declared++ == index) return nested;
    }
    // An index past those is from a producer that also counts the implied ones, as Python's does.
    if (index >= outer.nested_type_count()) return nullptr;
    const pb::Descriptor* nested = outer.nested_type(static_cast<int>(index));
    return nested->map_key() == nullptr ? nested : nullptr;
  }

  pb::DescriptorPool pool_;
  mutable pb::DynamicMessageFactory factory_{&pool_};
  ProtobufFile file_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Schema>> CompileProtobuf(absl::Span<const SchemaText> texts) {
  auto schema = std::make_shared<ProtobufSchema>();
  RETURN_IF_ERROR(schema->Parse(texts));
  return schema;
}

}  // namespace oncesink
