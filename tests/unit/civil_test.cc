#include "base/civil.h"

#include <random>

#include "tests/support/testing.h"

namespace oncesink {
namespace {

TEST(CivilTest, UsualFormIsReadAsTheGeneralParserReadsIt) {
  constexpr std::string_view kCharacters = "0123456789-:TZ. +";
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int read = 0;
  for (int i = 0; i < 20'000; ++i) {
    std::string text = absl::StrCat(i % 2 == 0 ? "2024-02-29T23:59:59" : "0001-10-31T00:00:00",
                                    std::string_view(".1234567891").substr(0, random() % 12), "Z");
    for (auto changes = random() % 3; changes > 0; --changes)
      text[random() % text.size()] = kCharacters[random() % kCharacters.size()];
    const std::optional<absl::Duration> usual = ParseUsualMoment(text);
    if (!usual) continue;
    ++read;
    ASSERT_EQ(absl::UnixEpoch() + *usual, ParseMoment(text).value_or(absl::InfinitePast())) << text;
  }
  EXPECT_GT(read, 5000);
}

}  // namespace
}  // namespace oncesink
