#include "connector/repair/letter_query.h"

#include "sinks/effect.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

TEST(KindOfReasonTest, DropsValuesAndKeepsNames) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(column total (numeric(10,2)): "free" is not a number)",
       "column total (numeric(10,2)): … is not a number"},
      {"column n2 (integer): -1.5e9 is out of range", "column n2 (integer): … is out of range"},
      {R"(table public.t has no column for field "x")",
       R"(table public.t has no column for field "x")"},
      {R"(violates check constraint "c1". Failing row contains (1, a (b).). (SQLSTATE 23514))",
       R"(violates check constraint "c1". Failing row contains (…). (SQLSTATE 23514))"},
      {R"(Key (a, b)=(1, x) is not present in table "p".)",
       R"(Key (a, b)=(…) is not present in table "p".)"},
      {R"(HTTP 422: {"request": "a7f"})", "HTTP 422"},
      {"the record's key isn't 'abc'", "the record's key isn't …"},
  };
  for (const auto& [reason, kind] : cases) EXPECT_EQ(KindOfReason(reason), kind);
}

TEST(VersionOfNumberTest, SortsAsNumbersDo) {
  // These are -120, -12.5, -12, -0.5, 0, 0.05, 9, 10 and 10.5.
  const std::vector<std::string> versions = {
      VersionOfNumber(true, 3, "12"),  VersionOfNumber(true, 2, "125"),
      VersionOfNumber(true, 2, "12"),  VersionOfNumber(true, 0, "5"),
      VersionOfNumber(false, 0, ""),   VersionOfNumber(false, -1, "5"),
      VersionOfNumber(false, 1, "9"),  VersionOfNumber(false, 2, "1"),
      VersionOfNumber(false, 2, "105")};
  EXPECT_EQ(std::ranges::adjacent_find(versions, std::greater_equal()), versions.end());
}

}  // namespace
}  // namespace oncesink
