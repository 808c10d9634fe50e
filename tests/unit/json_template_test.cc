#include "record/json_template.h"

#include "absl/strings/str_join.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

// What the template, written as JSON in a config, makes of one record; or what is wrong.
std::string Rendered(std::string_view written,
                     const config::Type<Template>& type = JsonOrTextType()) {
  config::Problems problems;
  const config::Node node = config::ParseJson(written).value();
  const std::optional<Template> parsed = type.parse({node, "body", problems});
  if (!parsed) return absl::StrJoin(problems, "\n");
  Records records;
  std::string out;
  const absl::Status status = parsed->Render(
      records.Make(R"({"big": 9007199254740993.10, "text": "a\"b\\\n", "a.b": [1, null]})"), out);
  return status.ok() ? out : std::string(status.message());
}

TEST(JsonTemplateTest, StringThatIsOneHoleKeepsTheType) {
  EXPECT_EQ(Rendered(R"({"n": "{{value.big}}", "l": ["{{value[\"a.b\"]}}", true, null, 1.50]})"),
            R"({"n":9007199254740993.10,"l":[[1,null],true,null,1.50]})");
}

TEST(JsonTemplateTest, TextCannotLeaveItsString) {
  EXPECT_EQ(
      Rendered(R"({"{{value.text}}": "<{{value.text}}>", "{{value.big}}": "\"{{value.big}}"})"),
      R"({"a\"b\\\n":"<a\"b\\\n>","9007199254740993.10":"\"9007199254740993.10"})");
}

TEST(JsonTemplateTest, JsonInAStringIsEscapedToo) {
  EXPECT_EQ(
      Rendered(
          R"("{\"a\": {{value.text}}, \"b\": \"{{value.big}}\", \"c\": \"x{{value.text}}\"}")"),
      R"({"a": "a\"b\\\n", "b": 9007199254740993.10, "c": "xa\"b\\\n"})");
}

TEST(JsonTemplateTest, ListOfHolesInAStringIsJson) {
  EXPECT_EQ(Rendered(R"("[{{value.text}}, {{value.no?}}]")"), R"(["a\"b\\\n", null])");
}

TEST(JsonTemplateTest, ListThatStartsWithANumberIsEscapedToo) {
  EXPECT_EQ(Rendered(R"("[1, \"{{value.text}}\"]")"), R"([1, "a\"b\\\n"])");
}

TEST(JsonTemplateTest, LiteralTextKeepsItsBytesButNoHoleChangesItsStructure) {
  const auto rendered = [](const std::string& text) {
    return Rendered(config::ToJson({config::Node::Kind::kString, "", text}),
                    JsonOrLiteralTextType());
  };
  EXPECT_EQ(rendered(R"({ "a":"{{value.big}}", "b": -{{value.big}}0, "c": {{value["a.b"]}} })"),
            R"({ "a":"9007199254740993.10", "b": -9007199254740993.100, "c": [1,null] })");
  EXPECT_EQ(rendered(R"({"{{value.text}}": "{{value.no?}}"})"), R"({"a\"b\\\n": ""})");
  EXPECT_EQ(rendered(R"({"a": "{{value.text}}"}|{"b": 1})"), R"({"a": "a\"b\\\n"}|{"b": 1})");
  EXPECT_THAT(rendered(R"({"a": {{value.text}}})"), HasSubstr("put the hole in quotes"));
  EXPECT_THAT(rendered(R"({"a": {{value.no?}}})"), HasSubstr("with its holes filled"));
  EXPECT_THAT(rendered(R"({"a": "{{value.big}}")"), HasSubstr("body: with its holes filled"));
  EXPECT_EQ(rendered("[{{value.text}}]"), "[a\"b\\\n]");
  EXPECT_EQ(rendered(R"([1] said "{{value.text}}")"), "[1] said \"a\"b\\\n\"");
  EXPECT_EQ(rendered("{{{value.big}}}:x"), "{9007199254740993.10}:x");
}

TEST(JsonTemplateTest, OtherStringsAreText) {
  EXPECT_EQ(Rendered(R"("[{{value.big}}] {{value.text}}")"), "[9007199254740993.10] a\"b\\\n");
}

TEST(JsonTemplateTest, AbsentValueIsNullOrEmptyOnlyIfAllowed) {
  EXPECT_EQ(Rendered(R"(["{{value.no?}}", "<{{value.no?}}>"])"), R"([null,"<>"])");
  EXPECT_THAT(Rendered(R"(["{{value.no}}"])"), HasSubstr("value.no is absent"));
}

TEST(JsonTemplateTest, MistakesAreNamedAtTheirPlace) {
  EXPECT_THAT(Rendered(R"({"a": [1, "{{vaule}}"]})"), HasSubstr("body.a[1]: "));
  EXPECT_THAT(Rendered(R"("{\"a\": {{value.big}}")"), HasSubstr("body: with its holes filled"));
}

}  // namespace
}  // namespace oncesink
