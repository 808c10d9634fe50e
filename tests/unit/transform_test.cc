// Each step's own rules.

#include "absl/strings/str_join.h"
#include "record/transform/transformer.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

class TransformTest : public testing::Test {
 protected:
  // Returns the config's problems.
  std::string Load(std::string_view steps) {
    const config::Node node = config::ParseJson(steps).value();
    config::Problems problems;
    transformer_.reset();
    config_ = transform::Config::Type().parse({node, "transform", problems});
    if (config_) transformer_.emplace(*config_, DecoderConfig());
    return absl::StrJoin(problems, "\n");
  }

  // Returns the value's JSON, or why there is none.
  std::string Shape(std::string_view steps, std::optional<std::string_view> value,
                    std::optional<std::string_view> key = std::nullopt) {
    if (std::string problems = Load(steps); !problems.empty()) return problems;
    record_ = records_.Make(value, key);
    record_.timestamp_ms = 1'728'047'100'000;
    record_.headers = headers_;
    const absl::StatusOr<bool> is_wanted = transformer_->Apply(record_, arena_);
    if (!is_wanted.ok()) return std::string(is_wanted.status().message());
    std::string json;
    AppendJson(record_.value, json);
    return *is_wanted ? json : "skipped";
  }

  // Applies one step to the field `x`, and returns that field's JSON.
  std::string ShapeField(std::string_view step, std::string_view x) {
    std::string shaped = Shape(step, absl::StrCat(R"({"x":)", x, "}"));
    return shaped.starts_with('{') ? shaped.substr(5, shaped.size() - 6) : shaped;
  }
  std::string Cast(std::string_view type, std::string_view x) {
    return ShapeField(absl::StrCat(R"({"type": "cast", "fields": {"value.x": ")", type, "\"}}"), x);
  }
  std::string Time(std::string_view keys, std::string_view x) {
    return ShapeField(absl::StrCat(R"({"type": "time", "fields": "value.x", )", keys, "}"), x);
  }
  std::string Mask(std::string_view keys, std::string_view x) {
    return ShapeField(absl::StrCat(R"({"type": "mask", "fields": "value.x")", keys, "}"), x);
  }
  std::string Headers() const {
    return absl::StrJoin(record_.headers, ",", [](std::string* out, const Header& header) {
      absl::StrAppend(out, header.name, "=", header.value.value_or("null"));
    });
  }

  Records records_;
  Arena arena_;
  std::vector<Header> headers_ = {{"a", "1"}, {"b", "2"}, {"a", "3"}};
  std::optional<transform::Config> config_;
  std::optional<transform::Transformer> transformer_;
  Record record_;
};

TEST_F(TransformTest, SetKeepsTypesAndDigitsAndReadsTheRecordAsItWas) {
  EXPECT_EQ(Shape(R"({"type": "set", "fields": {"value.a": "{{value.b}}", "value.b": "{{value.a}}",
                      "value.c.d": ["n={{value.a}}", 1.50, null, "{{value.no?}}", "{{partition}}"]}})",
                  R"({"a": 12345678901234567890.10, "b": {"x": true}})"),
            R"({"a":{"x":true},"b":12345678901234567890.10,)"
            R"("c":{"d":["n=12345678901234567890.10",1.50,null,null,3]}})");
}

TEST_F(TransformTest, TextFromARecordStaysText) {
  EXPECT_EQ(Shape(R"({"type": "set", "fields": {"value": {"s": "<{{value.s}}>"}}})",
                  R"({"s": "\",\"admin\":true {{key}}"})"),
            R"({"s":"<\",\"admin\":true {{key}}>"})");
  Shape(R"({"type": "topic", "matches": "(shop).*", "to": "$1-{{value.s}}-$$"})", R"({"s": "$1"})");
  EXPECT_EQ(record_.topic(), "shop-$1-$");
}

TEST_F(TransformTest, DefaultFillsOnlyWhatIsAbsentOrNull) {
  EXPECT_EQ(Shape(R"({"type": "default", "fields": {"value.a": 1, "value.b": 2,
                      "value.c": "{{value.no}}", "value.items[*].n": 0}})",
                  R"({"b": null, "c": false, "items": [{"n": 5}, {}]})"),
            R"({"b":2,"c":false,"items":[{"n":5},{"n":0}],"a":1})");
}

TEST_F(TransformTest, FailureNamesTheStepAndLeavesTheRecord) {
  EXPECT_THAT(Shape(R"([{"type": "drop", "fields": "value.a"},
                        {"type": "set", "fields": {"value.b": "{{value.a}}"}}])",
                    R"({"a": 1})"),
              HasSubstr("transform[1] (set): value.b: value.a is absent"));
  EXPECT_EQ(record_.value.Field("a").text(), "1");
}

TEST_F(TransformTest, RenameSwapsAndReachesIntoItems) {
  constexpr std::string_view kStep =
      R"({"type": "rename", "fields": {"value.a": "b", "value.b": "a",
      "value.list": "items", "value.list[*].q": "n", "headers.a": "z"}})";
  EXPECT_EQ(Shape(kStep, R"({"a": 1, "b": 2, "list": [{"q": 3}, {}]})"),
            R"({"b":1,"a":2,"items":[{"n":3},{}]})");
  EXPECT_EQ(Headers(), "z=1,b=2,z=3");
  EXPECT_THAT(Shape(kStep, R"({"list": [], "items": 1})"), HasSubstr(R"(would be named "items")"));
}

TEST_F(TransformTest, DropAndKeep) {
  constexpr std::string_view kValue =
      R"({"a": {"b": 1, "c": 2}, "l": [{"x": 1, "y": 2}, null, {}], "z": 0})";
  EXPECT_EQ(
      Shape(
          R"({"type": "drop", "fields": "value.a.b,value.l[1],value.l[2],value.no,headers.a,key"})",
          kValue, "k"),
      R"({"a":{"c":2},"l":[{"x":1,"y":2}],"z":0})");
  EXPECT_EQ(Headers(), "b=2");
  EXPECT_EQ(record_.key_bytes, std::nullopt);
  EXPECT_EQ(Shape(R"({"type": "keep", "fields": ["value.a.b", "value.l[*].y", "value.no"]})",
                  kValue, "k"),
            R"({"a":{"b":1},"l":[{"y":2},null,{}]})");
  EXPECT_EQ(Headers(), "a=1,b=2,a=3");
  EXPECT_EQ(record_.key.text(), "k");
  EXPECT_THAT(Shape(R"({"type": "keep", "fields": "value[*].y"})", "[{}, 3]"),
              HasSubstr("value[1] has no fields"));
}

TEST_F(TransformTest, Extract) {
  constexpr std::string_view kSteps =
      R"([{"type": "extract", "field": "value.data"}, {"type": "extract", "field": "key.id"}])";
  EXPECT_EQ(Shape(kSteps, R"({"data": {"n": 1}})", R"({"id": "k"})"), R"({"n":1})");
  EXPECT_EQ(record_.key_bytes, "k");
  EXPECT_THAT(Shape(kSteps, "{}"), HasSubstr("value.data is absent"));
}

TEST_F(TransformTest, FlattenKeepsArraysAndRefusesAClash) {
  EXPECT_EQ(
      Shape(R"({"type": "flatten"})", R"({"a": {"b": {"c": 1}, "l": [{"x": 1}]}, "n": null})"),
      R"({"a_b_c":1,"a_l":[{"x":1}],"n":null})");
  EXPECT_EQ(Shape(R"({"type": "flatten", "field": "value.l[*]", "separator": "."})",
                  R"({"l": [{"a": {"b": 1}}]})"),
            R"({"l":[{"a.b":1}]})");
  EXPECT_THAT(Shape(R"({"type": "flatten"})", R"({"a_b": 1, "a": {"b": 2}})"),
              HasSubstr(R"(two fields would be named "a_b")"));
}

TEST_F(TransformTest, Case) {
  constexpr std::string_view kValue =
      R"({"orderIDs": 1, "HTTPStatus": 2, "Line 2-B": 3, "__op": 4, "v2Name": {"inNer": 5}})";
  EXPECT_EQ(Shape(R"({"type": "case", "to": "snake"})", kValue),
            R"({"order_ids":1,"http_status":2,"line_2_b":3,"__op":4,"v2_name":{"inNer":5}})");
  EXPECT_THAT(Shape(R"({"type": "case", "to": "lower"})", R"({"ID": 1, "id": 2})"),
              HasSubstr(R"(two fields would be named "id")"));
}

TEST_F(TransformTest, CastIsExactOrRejects) {
  EXPECT_EQ(Cast("integer", R"(" 007 ")"), "7");
  EXPECT_EQ(Cast("integer", "1.0e20"), "100000000000000000000");
  EXPECT_EQ(Cast("integer", "null"), "null");
  EXPECT_THAT(Cast("integer", "1.5"), HasSubstr("1.5 is not a whole number"));
  EXPECT_THAT(Cast("integer", "1e999999"), HasSubstr("more than 1000 digits"));
  EXPECT_EQ(Cast("number", R"("+019.90")"), "19.90");
  EXPECT_EQ(Cast("number", R"("-.5e3")"), "-0.5e3");
  EXPECT_THAT(Cast("number", R"("1,5")"), HasSubstr("is not a number"));
  EXPECT_EQ(Cast("string", "1.10"), R"("1.10")");
  EXPECT_EQ(Cast("string", R"({"a": 1})"), R"("{\"a\":1}")");
  EXPECT_EQ(Cast("boolean", R"("TRUE")"), "true");
  EXPECT_EQ(Cast("boolean", "0.0"), "false");
  EXPECT_THAT(Cast("boolean", "2"), HasSubstr("is not true or false"));
}

TEST_F(TransformTest, TimeKeepsEveryDigit) {
  EXPECT_EQ(Time(R"("from": "ms")", "1728047100123"), R"("2024-10-04T13:05:00.123Z")");
  EXPECT_EQ(Time(R"("from": "s", "to": "ns")", R"("-1.000000001")"), "-1000000001");
  EXPECT_EQ(Time(R"("to": "s")", R"("2024-10-04T15:05:00.25+02:00")"), "1728047100.25");
  EXPECT_EQ(Time(R"("from": ["s", "iso"])", R"("1728047100")"), R"("2024-10-04T13:05:00Z")");
  EXPECT_EQ(Time(R"("from": "days")", "20000"), R"("2024-10-04")");
  EXPECT_EQ(Time(R"("to": "days")", R"("2024-10-04")"), "20000");
  EXPECT_THAT(Time(R"("to": "days")", R"("2024-10-04T01:00:00Z")"), HasSubstr("has a time of day"));
  EXPECT_THAT(Time(R"("from": "s")", "1728047100123"), HasSubstr("outside the years"));
  EXPECT_THAT(Time(R"("to": "iso")", "1728047100"), HasSubstr("set `from` to its unit"));
}

TEST_F(TransformTest, TimePatternsAndZones) {
  constexpr std::string_view kBerlin = R"("from": "%d.%m.%Y %H:%M", "zone": "Europe/Berlin")";
  EXPECT_EQ(Time(kBerlin, R"("04.10.2024 15:05")"), R"("2024-10-04T13:05:00Z")");
  EXPECT_THAT(Time(kBerlin, R"("27.10.2024 02:30")"), HasSubstr("skip or repeat"));
  EXPECT_THAT(Time(kBerlin, R"("31.09.2024 02:30")"), HasSubstr("does not fit"));
  EXPECT_THAT(Time(kBerlin, R"("infinite-future")"), HasSubstr("outside the years"));
  EXPECT_EQ(Time(R"("from": "%Y%m%d")", "20241004"), R"("2024-10-04")");
  EXPECT_EQ(Time(R"("from": "%b %d, %Y %T")", R"("Oct 04, 2024 13:05:00")"),
            R"("2024-10-04T13:05:00")");
  EXPECT_THAT(Time(R"("to": "ms")", R"("2024-10-04 13:05:00")"), HasSubstr("set `zone`"));
  EXPECT_EQ(Time(R"("from": "s", "to": "%F %H:%M%Ez", "zone": "Asia/Tokyo")", "1728057600"),
            R"("2024-10-05 01:00+09:00")");
  EXPECT_EQ(Time(R"("from": ["s", "iso"], "to": "date", "zone": "Asia/Tokyo")", "1728057600"),
            R"("2024-10-05")");
}

TEST_F(TransformTest, HashIsSha256OrItsHmac) {
  // These are from FIPS 180 and RFC 4231.
  EXPECT_EQ(ShapeField(R"({"type": "hash", "fields": "value.x"})", R"("abc")"),
            R"("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")");
  constexpr std::string_view kHmac =
      R"("5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843")";
  EXPECT_EQ(ShapeField(R"({"type": "hash", "fields": "value.x[*]", "secret": "Jefe"})",
                       R"(["what do ya want for nothing?", null, "what do ya want for nothing?"])"),
            absl::StrCat("[", kHmac, ",null,", kHmac, "]"));
}

TEST_F(TransformTest, Mask) {
  EXPECT_EQ(Mask(R"(, "keep_last": 2)", R"("añejó")"), R"("***jó")");
  EXPECT_EQ(Mask(R"(, "keep_last": 4)", "4111111111111111"), R"("************1111")");
  EXPECT_EQ(Mask(R"(, "with": "gone")", R"({"a": 1})"), R"("gone")");
  EXPECT_EQ(Mask(R"(, "keep_type": true)", "12.5"), "0");
  EXPECT_EQ(Mask("", "null"), "null");
}

TEST_F(TransformTest, FieldThatIsToBeHiddenNeverPassesForBeingShapedOtherwise) {
  constexpr std::string_view kStep = R"({"type": "mask", "fields": "value.user.card"})";
  EXPECT_EQ(Shape(kStep, R"({"user": {"card": "1"}, "user": {"card": "22", "card": "333"}})"),
            R"({"user":{"card":"***"}})");
  EXPECT_THAT(Shape(kStep, R"({"user": [{"card": "1"}]})"), HasSubstr("write value.user[*]"));
  EXPECT_THAT(Shape(kStep, R"({"user": {"Card": "1"}})"), HasSubstr(R"(is spelled "Card" here)"));
  EXPECT_THAT(Shape(kStep, R"("7,4111")"), HasSubstr("value is a string, which has no fields"));
  EXPECT_THAT(Shape(kStep, R"({"user": "{\"card\": \"1\"}"})"), HasSubstr("format.json_fields"));
  EXPECT_THAT(Shape(R"({"type": "mask", "fields": "value.l[*].card"})", R"({"l": {"card": "1"}})"),
              HasSubstr("value.l is an object, not an array"));
}

TEST_F(TransformTest, HiddenTextsAreConcealedInOnePass) {
  Shape(R"({"type": "mask", "fields": "value[*]"})", R"(["Ann", "Ann@x.org", "hid", "den"])");
  EXPECT_EQ(record_.Conceal(R"(Ann@x.org or "Ann")"), "[hidden] or [hidden]");
}

TEST_F(TransformTest, DeleteThatLacksATestedFieldIsNotSkipped) {
  constexpr std::string_view kSteps =
      R"([{"type": "delete", "filter": {"field": "value.gone", "exists": true}},
          {"type": "skip", "filter": {"field": "value.status", "equals": "paid", "not": true}}])";
  EXPECT_EQ(Shape(kSteps, R"({"gone": 1})"), R"({"gone":1})");
  EXPECT_EQ(Shape(kSteps, R"({"gone": 1, "status": "draft"})"), "skipped");
}

TEST_F(TransformTest, FilterSeesTheRecordAsItIsAtThatStep) {
  constexpr std::string_view kSteps = R"([{"type": "rename", "fields": {"value.a": "b"}},
      {"type": "skip", "filter": {"field": "value.b", "equals": 1}},
      {"type": "delete", "filter": {"field": "value.b", "equals": 2}},
      {"type": "set", "fields": {"headers.gone": 1}, "filter": {"field": "value", "exists": false}}])";
  EXPECT_EQ(Shape(kSteps, R"({"a": 1})"), "skipped");
  EXPECT_EQ(Shape(kSteps, R"({"a": 2})"), R"({"b":2})");
  EXPECT_TRUE(record_.is_tombstone());
  EXPECT_THAT(Headers(), HasSubstr("gone=1"));
}

TEST_F(TransformTest, TombstoneHasNoValueToChangeButAKey) {
  EXPECT_EQ(Shape(R"([{"type": "set", "fields": {"value.a": "{{value.b}}", "value": 1}},
                      {"type": "cast", "fields": {"key": "string"}}])",
                  std::nullopt, "7"),
            "null");
  EXPECT_EQ(record_.key.kind(), Value::Kind::kString);
  EXPECT_THAT(record_.CheckFollowsItsWrite(), IsOk());
}

TEST_F(TransformTest, TopicMustMatchWhole) {
  ASSERT_EQ(
      Load(R"j({"type": "topic", "matches": "shop[.](.*)", "to": "$1", "replace": {".": "_"}})j"),
      "");
  EXPECT_THAT(transformer_->TopicsAtSink({"shop.a.b", "myshop.a"}), ElementsAre("a_b", "myshop.a"));
}

TEST_F(TransformTest, OutputIsBoundedAsARecordIs) {
  const auto repeated = [](std::string_view step, size_t times) {
    return absl::StrCat("[", absl::StrJoin(std::vector(times, step), ","), "]");
  };
  EXPECT_THAT(
      Shape(repeated(R"({"type": "set", "fields": {"value": ["{{value}}", "{{value}}"]}})", 60),
            "1"),
      HasSubstr("more than 1000000 values"));
  EXPECT_THAT(
      Shape(repeated(R"({"type": "set", "fields": {"value": "{{value}}{{value}}"}})", 60), "1"),
      HasSubstr("more than 64 MiB"));
  EXPECT_THAT(
      Shape(repeated(R"({"type": "set", "fields": {"value": [[["{{value}}"]]]}})", 60), "1"),
      HasSubstr("more than 128 deep"));
  EXPECT_THAT(Load(repeated(R"({"type": "flatten"})", 101)), HasSubstr("at most 100 steps"));
}

TEST_F(TransformTest, WrongStepIsRefusedWithItsPlace) {
  constexpr std::pair<std::string_view, std::string_view> kCases[] = {
      {R"({"type": "flaten"})", R"(type: "flaten" is not one of)"},
      {R"({"type": "mask", "fields": "value.a.b"})", "value.a.b has another name after step 0"},
      {R"({"type": "skip"})", "filter: is required"},
      {R"({"type": "drop", "fields": ["email"]})", R"(did you mean "value.email"?)"},
      {R"({"type": "drop", "fields": ["value"]})", "a step of type delete"},
      {R"({"type": "set", "fields": {"topic": "x"}})", "fields.topic: topic cannot be changed"},
      {R"({"type": "set", "fields": {"value.a": "value.b"}})", "write {{value.b}}"},
      {R"({"type": "set", "fields": {"value.a": "{{value.l[*]}}"}})", "[*] serves only"},
      {R"({"type": "rename", "fields": {"value.a": "value.b"}})", "write only the new name"},
      {R"({"type": "rename", "fields": {"value.a": "c", "value.b": "c"}})", "two fields"},
      {R"({"type": "cast", "fields": {"value.a": "int"}})", "is not one of integer"},
      {R"({"type": "time", "fields": "value.a", "from": "yyyy-MM-dd"})", "a strftime pattern"},
      {R"({"type": "time", "fields": "value.a", "to": "%S.%f"})", "%E*S"},
      {R"({"type": "hash", "fields": "value.a", "secret": ""})", "secret: must not be empty"},
      {R"({"type": "mask", "fields": "value.a", "with": "x", "keep_last": 1})",
       "keep_last: cannot"},
      {R"j({"type": "topic", "matches": "(a)", "to": "$2"})j", "to: names a group"},
  };
  for (const auto& [step, problem] : kCases) {
    EXPECT_THAT(Load(absl::StrCat(R"([{"type": "flatten"}, )", step, "]")),
                testing::AllOf(testing::StartsWith("transform[1]."), HasSubstr(problem)));
  }
}

}  // namespace
}  // namespace oncesink
