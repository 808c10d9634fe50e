// Hostile and odd data. What real serializers write is in the black-box tests.

#include <random>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "record/decimal.h"
#include "record/formats/avro.h"
#include "record/formats/protobuf.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

// The value as JSON, or why there is none.
std::string Decoded(const absl::StatusOr<std::shared_ptr<const Schema>>& schema,
                    std::string_view data) {
  if (!schema.ok()) return std::string(schema.status().message());
  Arena arena;
  JsonParser json;
  ValueMaker make(arena, json);
  const absl::StatusOr<Value> value = (*schema)->Decode(arena.Copy(data), std::nullopt, make);
  if (!value.ok()) return std::string(value.status().message());
  std::string out;
  AppendJson(*value, out);
  return out;
}

std::string Avro(const std::string& schema, std::string_view data) {
  return Decoded(CompileAvro({{"", schema}}), data);
}
std::string Proto(const std::string& schema, std::string_view data) {
  return Decoded(CompileProtobuf({{"", "syntax = \"proto3\";" + schema}}), data);
}

std::string Longs(const std::vector<int64_t>& numbers) {
  std::string out;
  for (const int64_t number : numbers) AppendSignedVarint(number, out);
  return out;
}

TEST(AvroTest, BlocksMayHaveSizes) {
  EXPECT_EQ(Avro(R"({"type": "array", "items": "int"})", Longs({-2, 2, 7, 8, 1, 9, 0})), "[7,8,9]");
}

TEST(AvroTest, DeclaredLengthsAreNotBelieved) {
  EXPECT_THAT(Avro(R"("string")", Longs({int64_t{1} << 60})), HasSubstr("wrong length"));
  EXPECT_THAT(Avro(R"("string")", Longs({-1})), HasSubstr("wrong length"));
  EXPECT_THAT(Avro(R"({"type": "array", "items": "int"})", Longs({int64_t{1} << 60})),
              HasSubstr("ends too soon"));
  EXPECT_THAT(Avro(R"({"type": "array", "items": "null"})", Longs({INT64_MIN, 0, 0})),
              HasSubstr("more than 1000000 values"));
  EXPECT_THAT(Avro(R"({"type": "bytes", "logicalType": "decimal"})",
                   Longs({9000}) + std::string(9000, 'x')),
              HasSubstr("longer than 8192"));
}

TEST(AvroTest, NestingAndExpansionAreBounded) {
  EXPECT_THAT(
      Avro(R"({"type": "record", "name": "R", "fields": [{"name": "r", "type": "R"}]})", ""),
      HasSubstr("nested more than 128"));
  const std::string symbols =
      absl::StrCat(R"({"type": "array", "items": {"type": "enum", "name": "E", "symbols": [")",
                   std::string(100'000, 'A'), R"("]}})");
  EXPECT_THAT(Avro(symbols, Longs({1000}) + std::string(1001, '\0')),
              HasSubstr("expands to more than 64 MiB"));
}

TEST(AvroTest, WrongIndexesAndTextAreRefused) {
  EXPECT_THAT(Avro(R"(["null", "int"])", Longs({2})), HasSubstr("no branch 2"));
  EXPECT_THAT(Avro(R"({"type": "enum", "name": "E", "symbols": ["A"]})", Longs({-1})),
              HasSubstr("no symbol -1"));
  EXPECT_THAT(Avro(R"("string")", Longs({1}) + "\xff"), HasSubstr("UTF-8"));
  EXPECT_THAT(Avro(R"("int")", Longs({int64_t{1} << 40})), HasSubstr("32 bits"));
}

TEST(AvroTest, RareForms) {
  EXPECT_EQ(Avro(R"("bytes")", "no length"), "\"" + absl::Base64Escape("no length") + "\"");
  EXPECT_EQ(Avro(R"({"type": "bytes", "logicalType": "big-decimal"})",
                 Longs({4, 2}) + "\xfb\x2e" + Longs({2})),
            "-12.34");
  EXPECT_EQ(Avro(R"({"type": "bytes", "logicalType": "decimal"})", "\x02\x05"), "517");
  EXPECT_EQ(Avro(R"({"type": "map", "values": "int", "connect.name": "io.debezium.data.Json"})",
                 Longs({0})),
            "{}");
  EXPECT_EQ(Avro(R"({"type": "long", "logicalType": "date"})", Longs({5})), "5");
  EXPECT_EQ(Avro(R"({"type": "long", "logicalType": "timestamp-nanos"})", Longs({INT64_MAX})),
            R"("2262-04-11T23:47:16.854775807Z")");
}

TEST(AvroTest, RandomBytesGiveAValueOrAnError) {
  const auto schema = CompileAvro(
      {{"",
        R"({"type": "record", "name": "R", "fields": [{"name": "u", "type": ["null", "R", "boolean", "double",
      {"type": "long", "logicalType": "timestamp-millis"}, {"type": "bytes", "logicalType": "big-decimal"}, {"type": "map", "values": "R"}]}]})"}});
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int values = 0;
  for (int i = 0; i < 20'000; ++i) {
    std::string data(random() % 12, '\0');
    for (char& byte : data)
      byte = static_cast<char>(random() % 4 == 0 ? random() : random() % 7 * 2);
    const std::string decoded = Decoded(schema, data);
    if (!decoded.starts_with('{')) continue;
    ++values;
    Arena arena;
    EXPECT_THAT(JsonParser().Parse(arena.Copy(decoded), arena), IsOk()) << decoded;
  }
  EXPECT_GT(values, 100);
}

TEST(DecimalTest, UnscaledBytesAreTwosComplement) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 1000; ++i) {
    const int64_t number = i == 0 ? INT64_MIN : static_cast<int64_t>(random()) >> (random() % 64);
    std::string bytes;
    AppendBigEndian(number, bytes);
    EXPECT_EQ(FromUnscaledBytes(bytes, 0), absl::StrCat(number));
  }
  EXPECT_EQ(FromUnscaledBytes("\xff", 3), "-0.001");
  EXPECT_EQ(FromUnscaledBytes("\x0c", -2), "12e2");
  EXPECT_EQ(FromUnscaledBytes("", 0), std::nullopt);
}

TEST(ProtobufTest, BadFramesDataAndSchemasAreRefused) {
  const std::string schema = "message M { M m = 1; string s = 2; }";
  EXPECT_EQ(Proto(schema, std::string("\0\x12\x01x\x18\x05", 6)), R"({"m":null,"s":"x"})");
  EXPECT_THAT(Proto(schema, Longs({1, 1})), HasSubstr("does not have"));
  EXPECT_THAT(Proto(schema, Longs({int64_t{1} << 60})), HasSubstr("does not have"));
  EXPECT_THAT(Proto(schema, std::string("\0\x12\xff\xff\xff\x07", 6)), HasSubstr("not a valid M"));
  EXPECT_THAT(Proto(schema, std::string(kMaxProtobufBytes + 2, '\0')), HasSubstr("4 MiB"));
  EXPECT_THAT(Proto(schema, std::string("\0\x10\x05", 3)),
              HasSubstr("s holds what its type does not allow"));
  std::string nested;
  for (int i = 0; i < 200; ++i) {
    std::string outer = "\x0a";
    AppendSized(nested, outer);
    nested = outer;
  }
  EXPECT_THAT(Proto(schema, '\0' + nested), HasSubstr("nested more than 100"));
  EXPECT_THAT(Proto(R"(import "x.proto"; message M { x.Y y = 1; })", ""),
              HasSubstr("\"x.Y\" is not defined"));
}

std::string JsonOf(const Value& value) {
  std::string out;
  AppendJson(value, out);
  return out;
}

TEST(ConnectJsonTest, EnvelopeReadsTheSameWhetherOrNotItsSchemaIsKnown) {
  const std::string schema =
      R"({"type":"map","keys":{"type":"int32","name":"io.debezium.time.Date"},"values":{"type":"string","name":"io.debezium.data.Json"}})";
  const std::string payload = R"([[1,"{\"a\": 1}"]])";
  Records records;
  for (const std::string& text :
       {absl::StrCat(R"({"schema":)", schema, R"(,"payload":)", payload, "}"),
        absl::StrCat(R"({"schema":)", schema, R"(,"payload":)", payload, "}"),
        absl::StrCat(R"({ "payload": )", payload, R"(, "schema": )", schema, "}\n")}) {
    const Value value = records.Make(text).value;
    EXPECT_EQ(JsonOf(value), R"([["1970-01-02",{"a": 1}]])");
    EXPECT_EQ(value.Item(0).Item(1).Field("a").text(), "1");
  }
  const std::string more = absl::StrCat(R"({"schema":)", schema, R"(,"payload":1,"more":2})");
  EXPECT_EQ(JsonOf(records.Make(more).value), more);
}

TEST(ConnectJsonTest, ScaledDecimalsCountAgainstTheLimit) {
  const std::vector<std::string> items(1000, R"({"scale":200000,"value":"AQ=="})");
  const std::string text = absl::StrCat(
      R"({"schema":{"type":"array","items":{"type":"struct","name":"io.debezium.data.VariableScaleDecimal","fields":[{"field":"value","type":"bytes"}]}},"payload":[)",
      absl::StrJoin(items, ","), "]}");
  Arena arena;
  Record record = {.value_bytes = arena.Copy(text)};
  EXPECT_THAT(Decoder({}).Decode(record, arena), FailsWith("expands to more than 64 MiB"));
}

TEST(ConnectJsonTest, NullPayloadIsATombstone) {
  EXPECT_TRUE(Records().Make(R"({"schema":null,"payload":null})").is_tombstone());
}

TEST(ConnectJsonTest, OtherObjectsWithThoseFieldsStayWhole) {
  Records records;
  for (const char* text :
       {R"({"schema":"v1","payload":1})", R"({"schema":{"type":"order"},"payload":1})"})
    EXPECT_EQ(JsonOf(records.Make(text).value), text);
}

}  // namespace
}  // namespace oncesink
