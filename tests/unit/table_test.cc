// The table layer with the rules and limits of a store that is not Postgres.

#include "sinks/table/row_mapper.h"
#include "tests/support/testing.h"

namespace oncesink::table {
namespace {

constexpr StoreRules kAnyStore = {"the store", [](std::string_view) { return absl::OkStatus(); },
                                  10, 1};

TEST(TableTest, IntegersKeepToTheColumnsOwnRange) {
  EXPECT_THAT(ToInteger(Value::String(" 2.55e2"), 0, 255), IsOkAndHolds(255));
  EXPECT_THAT(ToInteger(Value::Number("256"), 0, 255), FailsWith("out of range"));
  EXPECT_THAT(ToInteger(Value::Number("-1"), 0, 255), FailsWith("out of range"));
  EXPECT_THAT(ToInteger(Value::Number("1.5"), 0, 255), FailsWith("not a whole number"));
}

TEST(TableTest, TimesKeepToTheColumnsOwnYearsAndPlaces) {
  const TimeLimits nanos = {.first_year = 1970, .last_year = 2105, .places = 9, .has_zone = true};
  const Value precise = Value::String("1970-01-01T00:00:01.000000007Z");
  EXPECT_THAT(ToTimestamp(precise, nanos, {}), IsOkAndHolds(absl::Nanoseconds(1'000'000'007)));
  EXPECT_THAT(ToTimestamp(precise, {.places = 3}, {}), FailsWith("more digits"));
  EXPECT_THAT(ToTimestamp(precise, {.places = 3}, {.round = true}), IsOkAndHolds(absl::Seconds(1)));
  EXPECT_THAT(ToDate(Value::String("1960-01-01"), nanos, {}), FailsWith("out of range"));
  EXPECT_THAT(ToTimestamp(Value::Number("5000000000"), nanos, {.unit = TimeUnit::kSeconds}),
              FailsWith("out of range"));
}

TEST(TableTest, MapperTellsAbsentFromNullAndReturnsItsWarnings) {
  const TableConfig config = {.store = &kAnyStore};
  const SinkContext context = {.log = Log()};
  const Schema schema = {{"shop", "orders"},
                         {{"id"}, {"note"}, {"total"}},
                         {{.columns = {0}, .primary = true, .finds_rows = true}}};
  const Mapping mapping = Mapping::Make(config, context, schema).value();
  MisleadingKeys misleading;
  RowMapper mapper(mapping, context, misleading, nullptr);
  Records records;

  const Record write = records.Make(R"({"NOTE": null, "extra": 1})", "o-1");
  EXPECT_THAT(mapper.Map(write), IsOkAndHolds(Action::kWrite));
  EXPECT_EQ(mapper.Preview(write), R"(upsert into shop.orders {"id":"o-1","note":null})");
  EXPECT_THAT(mapper.TakeWarnings(), ElementsAre(HasSubstr("no column for field \"extra\"")));
  EXPECT_THAT(mapper.Map(records.Make(std::nullopt, "o-1")), IsOkAndHolds(Action::kTombstone));
  EXPECT_THAT(mapper.Map(records.Make(R"({"total": 5})")), FailsWith("key column id"));
}

}  // namespace
}  // namespace oncesink::table
