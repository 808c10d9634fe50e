#include "record/formats/avro.h"

#include <bit>

#include "base/bytes.h"
#include "base/text.h"
#include "record/formats/avro_type.h"

namespace oncesink {
namespace {

using Kind = AvroType::Kind;

template <typename Int>
Int LoadLittleEndian(std::string_view bytes) {
  return bytes.size() == sizeof(Int) ? std::byteswap(LoadBigEndian<Int>(bytes.data())) : 0;
}

class Datum {
 public:
  Datum(std::string_view data, ValueMaker& make) : in_(data), make_(make) {}

  absl::StatusOr<Value> ReadAll(const AvroType& type) {
    Value value;
    RETURN_IF_ERROR(Read(type, 0, value));
    if (in_.has_more())
      return BadData("more follows the Avro datum; was it written with this schema?");
    return value;
  }

 private:
  static absl::Status Ended() {
    return BadData(
        "the Avro data ends too soon, or has a wrong length; was it written with this schema?");
  }

  absl::Status Read(const AvroType& type, int depth, Value& out) {
    absl::Status status = ReadUnchecked(type, depth, out);
    // Past the end the reader yields zeros, so that is the first cause.
    if (!in_.ok()) return Ended();
    return status.ok() ? make_.Spend(out.text().size(), depth) : status;
  }

  absl::Status ReadUnchecked(const AvroType& type, int depth, Value& out) {
    switch (type.kind) {
      case Kind::kNull:
        out = Value::Null();
        break;
      case Kind::kBoolean: {
        const uint64_t byte = in_.Varint();
        if (byte > 1) return BadData("a boolean is neither 0 nor 1");
        out = Value::Bool(byte == 1).As(DeclaredType::kBool);
        break;
      }
      case Kind::kInt:
      case Kind::kLong: {
        const int64_t number = in_.SignedVarint();
        if (type.kind == Kind::kInt && !std::in_range<int32_t>(number))
          return BadData("an int has more than 32 bits");
        out = make_.Integer(number, type.meaning);
        break;
      }
      case Kind::kFloat:
        out = make_.Float(std::bit_cast<float>(LoadLittleEndian<uint32_t>(in_.Take(4))));
        break;
      case Kind::kDouble:
        out = make_.Double(std::bit_cast<double>(LoadLittleEndian<uint64_t>(in_.Take(8))));
        break;
      case Kind::kString: {
        ASSIGN_OR_RETURN(out, make_.String(in_.Take(in_.SignedVarint()), type.meaning));
        break;
      }
      case Kind::kBytes:
      case Kind::kFixed:
        return ReadBytes(type, in_.Take(type.kind == Kind::kFixed ? type.size : in_.SignedVarint()),
                         out);
      case Kind::kEnum: {
        const auto index = static_cast<uint64_t>(in_.SignedVarint());
        if (index >= type.names.size())
          return BadData("an enum has no symbol ", static_cast<int64_t>(index));
        out = Value::String(type.names[index]).As(DeclaredType::kText);
        break;
      }
      case Kind::kUnion:
        return ReadUnion(type, depth, out);
      case Kind::kRecord:
        return ReadRecord(type, depth + 1, out);
      case Kind::kArray:
      case Kind::kMap:
        return ReadBlocks(type, depth + 1, out);
    }
    return absl::OkStatus();
  }

  absl::Status ReadBytes(const AvroType& type, std::string_view bytes, Value& out) {
    Meaning meaning = type.meaning;
    if (meaning.type == DeclaredType::kInterval && bytes.size() == 12) {
      const auto part = [&](size_t i) -> int64_t {
        return LoadLittleEndian<uint32_t>(bytes.substr(4 * i, 4));
      };
      out = make_.Interval(part(0), part(1), part(2) / 1000, part(2) % 1000 * 1'000'000);
      return absl::OkStatus();
    }
    if (type.nests_decimal) {
      ByteReader nested(bytes);
      bytes = nested.Take(nested.SignedVarint());
      const int64_t scale = nested.SignedVarint();
      if (!nested.ok() || !std::in_range<int32_t>(scale))
        return BadData("a big-decimal is damaged");
      meaning.size = static_cast<int32_t>(scale);
    }
    ASSIGN_OR_RETURN(out, make_.Bytes(bytes, meaning));
    return absl::OkStatus();
  }

  absl::Status ReadUnion(const AvroType& type, int depth, Value& out) {
    const auto index = static_cast<uint64_t>(in_.SignedVarint());
    if (index >= type.parts.size())
      return BadData("a union has no branch ", static_cast<int64_t>(index));
    RETURN_IF_ERROR(ReadUnchecked(*type.parts[index], depth, out));
    if (out.is_nullish() ||
        (type.meaning.type == DeclaredType::kStructure && out.json_text().empty()))
      out = out.As(type.meaning.type);
    return absl::OkStatus();
  }

  absl::Status ReadRecord(const AvroType& type, int depth, Value& out) {
    RETURN_IF_ERROR(make_.Spend(type.parts.size() * sizeof(Value), depth, /*values=*/0));
    const absl::Span<Value> fields = make_.arena().Make<Value>(type.parts.size());
    for (size_t i = 0; i < fields.size(); ++i) {
      absl::Status status = Read(*type.parts[i], depth, fields[i]);
      if (status.ok()) status = make_.Spend(type.names[i].size(), depth, /*values=*/0);
      // The path of a deep value would crowd out the cause.
      if (!status.ok()) return depth <= kMostNamedLevels ? At(type.names[i], status) : status;
      fields[i] = fields[i].Named(type.names[i]);
    }
    out = Value::Object(fields).As(DeclaredType::kStructure);
    if (type.meaning.type != DeclaredType::kDecimal) return absl::OkStatus();
    ASSIGN_OR_RETURN(out, make_.ScaledDecimal(out));
    return absl::OkStatus();
  }

  absl::Status ReadBlocks(const AvroType& type, int depth, Value& out) {
    RETURN_IF_ERROR(make_.Spend(0, depth, /*values=*/0));
    std::vector<Value> items;
    for (int64_t count = in_.SignedVarint(); count != 0; count = in_.SignedVarint()) {
      // A negative count is followed by the block's size in bytes.
      if (count < 0) in_.SignedVarint();
      for (const int64_t step = count < 0 ? 1 : -1; count != 0; count += step) {
        const std::string_view key = type.kind == Kind::kMap ? in_.Take(in_.SignedVarint()) : "";
        if (!IsUtf8(key)) return BadData("a map's key is not valid UTF-8");
        Value item;
        RETURN_IF_ERROR(Read(*type.parts[0], depth, item));
        items.push_back(item.Named(key));
      }
    }
    const absl::Span<const Value> kept = make_.arena().CopyAll<Value>(items);
    out =
        (type.kind == Kind::kMap ? Value::Object(kept) : Value::Array(kept)).As(type.meaning.type);
    return absl::OkStatus();
  }

  ByteReader in_;
  ValueMaker& make_;
};

class AvroSchema final : public Schema {
 public:
  absl::Status Parse(absl::Span<const SchemaText> texts) {
    ASSIGN_OR_RETURN(root_, ParseAvroTypes(texts, types_));
    return absl::OkStatus();
  }

  SchemaType type() const override { return SchemaType::kAvro; }

  absl::StatusOr<Value> Decode(std::string_view data, std::optional<std::string_view> /*frame*/,
                               ValueMaker& make) const override {
    // Confluent's serializers write bare bytes with no length.
    if (root_->kind == Kind::kBytes && !root_->nests_decimal)
      return make.Bytes(data, root_->meaning);
    return Datum(data, make).ReadAll(*root_);
  }

 private:
  std::deque<AvroType> types_;
  const AvroType* root_ = nullptr;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Schema>> CompileAvro(absl::Span<const SchemaText> texts) {
  auto schema = std::make_shared<AvroSchema>();
  RETURN_IF_ERROR(schema->Parse(texts));
  return schema;
}

}  // namespace oncesink
