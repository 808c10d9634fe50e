#include <random>

#include "base/civil.h"
#include "base/text.h"
#include "record/decimal.h"
#include "record/filter.h"
#include "record/template.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

absl::StatusOr<std::string> Reprint(std::string_view json) {
  Arena arena;
  ASSIGN_OR_RETURN(const Value value, JsonParser().Parse(arena.Copy(json), arena));
  std::string out;
  AppendJson(value, out);
  return out;
}

TEST(JsonTest, KeepsEveryDigitAndCharacter) {
  for (const char* json :
       {R"({"a":[1234567890123456789.01,1e999,-0.0,18446744073709551616],"b":{},"c":[],"":""})",
        R"({"a\"b":"x\u0000y\\u0000","é":[true,false,null]})", "7", R"("text")", "null"}) {
    EXPECT_THAT(Reprint(json), IsOkAndHolds(json));
  }
  EXPECT_THAT(Reprint("\xEF\xBB\xBF { \"a\" : \"\\ud83d\\ude00\" ,\r\n\t\"b\" : 1 }\r\n"),
              IsOkAndHolds(R"({"a":"😀","b":1})"));
}

TEST(JsonTest, RefusesWhatIsNotJson) {
  for (const char* json :
       {"{",          "[1,]",          R"({"a":1,})", R"({"a" 1})", R"({"a":"b":1})",
        R"(["a":1])", "{a:1}",         "[01]",        "[1.]",       "[+1]",
        "[NaN]",      "[tru]",         "[1 2]",       "{}{}",       "{} x",
        "1 2",        R"("a" "b")",    "[}",          R"({"a":})",  R"({"a":[}]})",
        R"("\q")",    R"(["\udc00"])", "\"a\nb\"",    "\"open",     "]",
        " ",          R"({"a":"x"y})"}) {
    EXPECT_TRUE(IsBadData(Reprint(json).status())) << json;
  }
  EXPECT_THAT(Reprint("\"\xC0\x80\""), FailsWith("UTF-8"));
}

TEST(JsonTest, RefusesTextThatIsCutShortWhateverLiesAfterIt) {
  JsonParser parser;
  for (const std::string_view whole :
       {R"([[1],[{}],{"a":[]},2])", R"({"a":[{},{"b":{}}],"c":1})"}) {
    for (size_t size = 1; size < whole.size(); ++size) {
      for (const char next : std::string_view(R"(,:[]{}"1 )")) {
        Arena arena;
        const std::string_view memory = arena.Copy(std::string(whole.substr(0, size)) + next);
        EXPECT_THAT(parser.Parse(memory.substr(0, size), arena), FailsWith("not valid JSON"))
            << memory;
      }
    }
  }
}

TEST(JsonTest, BoundsNestingAndSize) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_THAT(Reprint(nested(kMaxNesting)), IsOk());
  EXPECT_THAT(Reprint(nested(kMaxNesting + 1)), FailsWith("nested"));
  std::string wide = "[0";
  for (size_t i = 0; i < kMaxValuesPerRecord; ++i) wide += ",0";
  EXPECT_THAT(Reprint(wide + "]"), FailsWith("more than"));
}

TEST(JsonTest, WhatSurvivesDamageReadsBackTheSame) {
  const std::string intact = R"({"a":[1,-2.5e3,{"b":"c\n"}],"d":null,"e":"f"})";
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 20'000; ++i) {
    std::string json = intact;
    for (int edits = 0; edits < 2; ++edits)
      json[random() % json.size()] = intact[random() % intact.size()];
    if (const auto printed = Reprint(json); printed.ok())
      ASSERT_EQ(Reprint(*printed), printed) << json;
  }
}

TEST(DecoderTest, KeyThatIsNotJsonIsTextOrBytes) {
  Records records;
  using enum Value::Kind;
  for (const auto& [key, kind] : {std::pair{"7", kNumber},
                                  {"007", kString},
                                  {"null", kString},
                                  {"{oops", kString},
                                  {R"({"a":1})", kObject},
                                  {"\xff", kBytes}}) {
    EXPECT_EQ(records.Make("1", key).key.kind(), kind) << key;
  }
}

absl::StatusOr<std::string> Render(std::string_view text) {
  Records records;
  Record record =
      records.Make(R"({"items": [{"sku": "x"}], "a.b": 2, "none": null, "twice": 1, "twice": 2})",
                   R"({"id": 7})");
  const std::vector<Header> headers = {{"trace.id", "old"}, {"trace.id", "new"}};
  record.headers = headers;
  record.offset = Offset{42};
  ASSIGN_OR_RETURN(const Template parsed, Template::Parse(text));
  std::string out;
  RETURN_IF_ERROR(parsed.Render(record, out));
  return out;
}

TEST(TemplateTest, FillsEveryKindOfSelector) {
  EXPECT_THAT(
      Render(
          R"({{key.id}} {{ value.items[0].sku }} {{value["a.b"]}} {{value.twice}} {{value.items}})"),
      IsOkAndHolds(R"(7 x 2 2 [{"sku":"x"}])"));
  EXPECT_THAT(Render("{{headers.trace.id}} {{topic}} {{topic[2]}} {{partition}}@{{offset}}"),
              IsOkAndHolds("new shop.public.orders orders 3@42"));
  EXPECT_THAT(Render("user:{{{key.id}}}"), IsOkAndHolds("user:{7}"));
}

TEST(TemplateTest, EmptyHoleRejectsUnlessOptional) {
  EXPECT_THAT(Render("{{value.none}}"), FailsWith("value.none is null"));
  EXPECT_THAT(Render("{{value.items[1]}}"), FailsWith("is absent"));
  EXPECT_THAT(Render("<{{value.none?}}{{topic[9]?}}>"), IsOkAndHolds("<>"));
}

TEST(SelectorTest, NamesWhatIsWrong) {
  EXPECT_THAT(Selector::Parse("event_id"), FailsWith(R"(did you mean "value.event_id")"));
  EXPECT_THAT(Selector::Parse("header.x"), FailsWith(R"(did you mean "headers")"));
  for (const char* text : {"value.", "value[", "value[-1]", "value[\"a]", "value.a b", "headers",
                           "topic.x", "offset[0]", ""}) {
    EXPECT_FALSE(Selector::Parse(text).ok()) << text;
  }
  EXPECT_THAT(Template::Parse("{{key"), FailsWith("closing"));
}

TEST(SelectorTest, SpellingsShareOneText) {
  EXPECT_EQ(Select(R"( Value['a']["b.c"][01] )").text(), R"(value.a["b.c"][1])");
}

bool Passes(const std::string& filter, std::optional<std::string_view> value) {
  config::Problems problems;
  const config::Node node = config::ParseJson(filter).value();
  return Filter::Type().parse({node, "filter", problems}).value().Passes(Records().Make(value));
}

TEST(FilterTest, Conditions) {
  EXPECT_TRUE(Passes(R"([{"field": "value.n", "equals": "7"}, {"field": "value.s", "in": "a,b"}])",
                     R"({"n": 7.0, "s": "b"})"));
  EXPECT_FALSE(
      Passes(R"({"field": "value.n", "equals": 9007199254740992})", R"({"n": 9007199254740993})"));
  EXPECT_TRUE(Passes(R"({"field": "value.n", "equals": null})", "{}"));
  EXPECT_FALSE(Passes(R"({"field": "value.n", "equals": null})", R"({"n": "null"})"));
  EXPECT_FALSE(Passes(R"({"field": "value.n", "exists": true})", R"({"n": null})"));
  EXPECT_TRUE(Passes(R"({"field": "value.s", "matches": "^b", "not": true})", R"({"s": "ab"})"));
}

TEST(FilterTest, LosesNoDeleteAndNoDeadLetter) {
  EXPECT_TRUE(Passes(R"({"field": "value.n", "equals": 1})", std::nullopt));
  EXPECT_TRUE(Passes(R"({"field": "value.n", "equals": 1})", "not JSON"));
  EXPECT_FALSE(Passes(R"({"field": "value", "exists": true})", std::nullopt));
}

TEST(DecimalTest, WholeNumbersInAnySpelling) {
  for (const char* text : {"700", "+700", "0700", "700.00", "7e2", "7E+2", "70000e-2", "700."})
    EXPECT_EQ(ParseInt64(text), 700) << text;
  for (const char* text :
       {"", "-", "7.5", "1e19", "9223372036854775808", "1e99999999999", "0x10", "1_000", "1e"})
    EXPECT_EQ(ParseInt64(text), std::nullopt) << text;
  EXPECT_EQ(ParseInt64("-9223372036854775808.0"), INT64_MIN);
}

TEST(DecimalTest, RoundsHalvesAwayFromZero) {
  for (const auto& [text, rounded] : {std::pair{"1.005", "1.01"},
                                      {"-9.995", "-10"},
                                      {"0.004", "0"},
                                      {"0.005", "0.01"},
                                      {"1e-9", "0"}}) {
    EXPECT_EQ(Decimal::Parse(text)->Rounded(2), Decimal::Parse(rounded)) << text;
  }
}

TEST(CivilTest, ReadsTimesAsPeopleWriteThem) {
  for (const char* text :
       {"2024-10-04T13:05:00Z", "2024-10-04t13:05z", "2024-10-04 15:05:00+02",
        " 2024-10-04 08:05:00,000 -0500 ", "20241004T130500Z", "2024/10/4 13:05 UTC",
        "Fri, 04 Oct 2024 13:05:00 GMT", "October 4, 2024 1:05 PM UTC", "04.10.2024 18:35 +05:30",
        "2024-10-04T15:05:00+02:00[Europe/Berlin]", "2024-10-04 13:05:00 +0000 UTC m=+0.001",
        "2024-10-04 16:05:00 +0300 +03", "Fri Oct 04 13:05:00 UTC 2024",
        "Fri Oct 04 2024 15:05:00 GMT+0200 (CEST)"}) {
    EXPECT_THAT(ParseMoment(text), IsOkAndHolds(absl::FromUnixSeconds(1728047100))) << text;
  }
}

TEST(CivilTest, NamesTheCauseOfARefusal) {
  for (const auto& [text, cause] : {std::pair{"01/02/2024", "ambiguous"},
                                    {"04-10-24", "two-digit year"},
                                    {"2024-10-04 13:05 CST", "zone name"},
                                    {"2023-02-29", "does not exist"},
                                    {"2024-10-04 25:00Z", "does not exist"},
                                    {"2024-10-04 13:05", "no zone"},
                                    {"1728047100", "bare number"},
                                    {"yesterday", "not a date"},
                                    {"2024-10-04T13:05+013", "not a date"},
                                    {"", "not a date"}}) {
    EXPECT_THAT(ParseMoment(text), FailsWith(cause));
  }
}

TEST(TextTest, PrintableEscapesControlsAndStrayBytes) {
  EXPECT_EQ(Printable("é\n\x1b\xff\xc2\x9b", 100), R"(é\x0a\x1b\xff\xc2\x9b)");
  EXPECT_EQ(Printable("ééé", 3), "éé...");
  EXPECT_FALSE(IsUtf8("\xed\xa0\x80"));
}

}  // namespace
}  // namespace oncesink
