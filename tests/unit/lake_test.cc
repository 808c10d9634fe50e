// The parts of the Iceberg and Delta Lake sinks that need no table.

#include "base/hash.h"
#include "clients/parquet/loader.h"
#include "sinks/delta/history.h"
#include "sinks/lake/cell.h"
#include "sinks/lake/json.h"
#include "sinks/lake/row_builder.h"
#include "sinks/lake/row_reader.h"
#include "sinks/lake/writers.h"
#include "tests/support/testing.h"

namespace oncesink::lake {
namespace {

Field Typed(std::string_view type) {
  Field field = {.name = "c"};
  CHECK(ParseTypeText(type, field)) << type;
  return field;
}

std::string CellOf(const Field& field, std::string_view text) {
  std::string cell;
  CHECK_OK(AppendCell(field, Value::String(text), {}, cell));
  return cell;
}

std::string Transformed(std::string_view by, std::string_view type, std::string_view text) {
  std::string cell = CellOf(Typed(type), text);
  Transform(PartitionField::Parse(by).value(), Typed(type), cell);
  return cell;
}

// The hashes are the examples of Iceberg's specification.
TEST(LakePartitionTest, BucketsHaveTheSpecifiedHashes) {
  const std::vector<std::tuple<const char*, const char*, int32_t>> examples = {
      {"int", "34", 2017239379},
      {"long", "34", 2017239379},
      {"decimal(9,2)", "14.20", -500754589},
      {"date", "2017-11-16", -653330422},
      {"time", "22:31:08", -662762989},
      {"timestamp", "2017-11-16T22:31:08", -2047944441},
      {"timestamptz", "2017-11-16T14:31:08-08:00", -2047944441},
      {"string", "iceberg", 1210000089},
      {"uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340},
      {"binary", "\\x00010203", -188683207}};
  for (const auto& [type, text, hash] : examples) {
    EXPECT_EQ(NumberIn<int32_t>(Transformed("bucket(2147483647, c)", type, text)), hash & INT32_MAX)
        << type;
  }
}

TEST(LakePartitionTest, TimesAndNumbersRoundDown) {
  for (const char* by : {"year(c)", "month(c)", "day(c)", "hour(c)"})
    EXPECT_EQ(NumberIn<int32_t>(Transformed(by, "timestamptz", "1969-12-31T23:59:59.999999Z")), -1);
  EXPECT_EQ(NumberIn<int32_t>(Transformed("month(c)", "date", "1971-02-28")), 13);
  EXPECT_EQ(NumberIn<int32_t>(Transformed("truncate(10, c)", "int", "-1")), -10);
  EXPECT_EQ(Transformed("truncate(50, c)", "decimal(9,2)", "10.65"),
            CellOf(Typed("decimal(9,2)"), "10.50"));
  EXPECT_EQ(Transformed("truncate(2, c)", "string", "é€x"), "é€");
}

TEST(LakePartitionTest, OtherEnginesSpellingsMeanTheSame) {
  for (const char* text : {"bucket(8, id)", " Bucket( id ,8 ) ", "buckets(8,id)"})
    EXPECT_EQ(PartitionField::Parse(text).value().text(), "bucket(8, id)");
  EXPECT_EQ(PartitionField::Parse("DAYS(at)").value().text(), "day(at)");
  for (const char* text :
       {"", "day()", "day(a, b)", "bucket(0, a)", "bucket(a)", "void(a)", "day(a"})
    EXPECT_THAT(PartitionField::Parse(text), FailsWith("is none of")) << text;
}

TEST(LakeStatisticsTest, CutBoundsCoverTheTextAndStayValid) {
  const Field text = Typed("string");
  for (const char* character : {"a", "\x7F", "é", "¿", "€", "\uD7FF", "😀", "\U0010FFFF"}) {
    for (const char* start : {"", "x", "xy", "xyz"}) {
      std::string value = start;
      while (value.size() < 100) value += character;
      Statistics statistics;
      statistics.Add({&text}, {{0}, {}, value, {static_cast<uint32_t>(value.size())}});
      const std::string lower = statistics.Lower(text).value();
      EXPECT_TRUE(IsUtf8(lower) && lower <= value && lower.size() <= 64) << value;
      const std::optional<std::string> upper = statistics.Upper(text);
      EXPECT_TRUE(upper ? IsUtf8(*upper) && *upper > value : *start == '\0') << value;
    }
  }
}

TEST(LakeRowsTest, NestedRowsComeBackFromAFileWithoutThoseThatFailedOrWereRemoved) {
  using enum Field::Kind;
  const Field inner = {.name = "element", .kind = kList, .parts = {{"element", kInt32}}};
  const Field schema = {
      .is_required = true,
      .parts = {{.name = "lists", .kind = kList, .parts = {inner}},
                {.name = "empty"},
                {.name = "map",
                 .kind = kMap,
                 .parts = {{"key", kString, true},
                           {.name = "value", .parts = {{"n", kDecimal, true, -1, 20, 1}}}}}}};
  Document document;
  RowBuilder builder(schema);
  Rows rows;
  const auto append = [&](std::string_view json) {
    return builder.Append(document.Parse(json).value().children(), {}, rows);
  };
  EXPECT_THAT(append(R"([[[1, null], [], null, [2]], null, {"a": {"n": -1.5}, "b": null}])"),
              IsOk());
  EXPECT_THAT(append(R"([[[3]], null, {"a": {}}])"), FailsWith(R"("a": n: it is required)"));
  EXPECT_THAT(append(R"([[[4]], {}, null])"), FailsWith("a struct that has no fields"));
  EXPECT_THAT(append(R"([[[5]], null, [["a", null], ["a", null]]])"), FailsWith("that key twice"));
  EXPECT_THAT(append(R"([[[6, 7], [8]], null, {"c": {"n": 9}}])"), IsOk());
  EXPECT_THAT(append(R"([[], null, {}])"), IsOk());
  EXPECT_THAT(append(R"([null, null, null])"), IsOk());
  rows.Remove({false, true}, LeavesOf(schema));

  const parquet::Module& module = *parquet::LoadModule().value();
  const auto writer = module.NewWriter(schema, parquet::Codec::kZstd, 0).value();
  ASSERT_TRUE(writer->Write(rows.columns).has_value());
  const std::string bytes = writer->Finish().value();
  const auto file = module.NewReader(
      std::ssize(bytes), [&](int64_t offset, int64_t size) { return bytes.substr(offset, size); });
  std::vector<std::string> found;
  ASSERT_THAT(
      ReadRows(
          **file, [](const Field& own, int) { return std::optional<std::string_view>(own.name); },
          [&](const Value& row) {
            found.push_back(JsonOf(row));
            return absl::OkStatus();
          }),
      IsOk());
  EXPECT_THAT(found,
              ElementsAre(R"({"lists":[[1,null],[],null,[2]],"map":[["a",{"n":-1.5}],["b",null]]})",
                          R"({"lists":[],"map":[]})", R"({"lists":null,"map":null})"));
}

std::string WithChecksum(std::string body) {
  body.append_range(StableHash(body));
  return body;
}

// Every later release must read these.
TEST(LakeFormatsTest, TheStateFileHasTheDocumentedBytes) {
  using namespace std::string_literals;
  const LedgerFiles::State state = {{"ab", {.value = "v"}}, {"ac", {7, 8, 9}}};
  const std::string bytes =
      WithChecksum("\x01\x00\x02"s + "ab\x00\x01v\x01\x01"s + "c\x07\x08\x09");
  EXPECT_EQ(LedgerFiles::Pack(state), bytes);
  EXPECT_THAT(LedgerFiles::Unpack(bytes), IsOkAndHolds(state));
  EXPECT_THAT(LedgerFiles::Unpack(WithChecksum("\x02")), FailsWith("has version 2"));
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THAT(LedgerFiles::Unpack(bytes.substr(0, size)), FailsWith("damaged"));
}

TEST(LakeFormatsTest, WritersNamesAndNotesHaveTheDocumentedBytes) {
  const Writer writer = Writer::In({{"#writers/w", {.value = "\x03\x08"}}}, "w");
  EXPECT_EQ(writer.NextName(), "oncesink-w-3-");
  EXPECT_EQ(writer.ended_at, absl::FromUnixSeconds(4));
  EXPECT_EQ(writer.Pack(), "\x03\x08");
  EXPECT_EQ(TimeOfFile("0000004000000001.chunks"), absl::FromUnixSeconds(120));
  EXPECT_EQ(TimeOfFile("0000004000000001.parquet"), std::nullopt);
  EXPECT_EQ((delta_sink::History{1, 2, 3, -1}).Pack(), "\x02\x04\x06\x01");
}

}  // namespace
}  // namespace oncesink::lake
