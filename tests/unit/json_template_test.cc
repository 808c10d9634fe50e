#include "record/json_template.h"

#include "absl/strings/str_join.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

// What the template, written as JSON in a config, makes of one record; or what is wrong.
std::string Rendered(std::string_view written) {
  config::Problems problems;
  const config::Node node = config::ParseJson(written).value();
  const std::optional<Template> parsed = JsonOrTextType().parse({node, "body", problems});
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
