#include "connector/config.h"

#include <cstdlib>

#include "absl/strings/str_join.h"
#include "base/secrets.h"
#include "clients/postgres/settings.h"
#include "connector/cli/sinks.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

absl::StatusOr<WorkerConfig> ParseFile(const std::string& text) {
  config::Problems problems;
  std::optional<WorkerConfig> worker = ParseWorkerConfig(text, cli::BuiltInSinks(), problems);
  if (!worker) return BadData(absl::StrJoin(problems, "\n"));
  return *worker;
}

// A valid connector with more keys.
absl::StatusOr<ConnectorConfig> Parse(const std::string& keys) {
  ASSIGN_OR_RETURN(const WorkerConfig worker,
                   ParseFile(R"({"kafka": {"bootstrap.servers": "b"}, "connectors": [{"name": "a",
      "topics": "t", "sink": {"type": "postgres", "url": "dbname=d"}, )" +
                             keys + "}]}"));
  return worker.connectors[0];
}

TEST(ConfigTest, Defaults) {
  const ConnectorConfig c = Parse(R"("tasks": null)").value();
  EXPECT_EQ(c.group, "oncesink-a");
  EXPECT_EQ(c.ledger.name, "a");
  EXPECT_EQ(c.tasks, 1);
  EXPECT_FALSE(c.dedup.enabled());
  EXPECT_EQ(c.batch.max_records, c.sink.batch.max_records);
  EXPECT_EQ(c.retry_timeout, absl::InfiniteDuration());
}

TEST(ConfigTest, FlatStringsServeAsEveryType) {
  const ConnectorConfig c =
      Parse(
          R"("tasks": "5", "ledger.create": "FALSE", "dedup.id": "key, value[\"a,b\"]", "dedup.ttl": "1h30m",
      "dedup": {"scope": "Partition", "max_memory": "1.5 GiB"}, "kafka.sasl": {"username": "me"}, "sink.tables.t.v1.mode": "insert")")
          .value();
  EXPECT_EQ(c.tasks, 5);
  EXPECT_FALSE(c.ledger.create);
  ASSERT_THAT(c.dedup.id, SizeIs(2));
  EXPECT_EQ(c.dedup.id[1].text(), R"(value["a,b"])");
  EXPECT_EQ(c.dedup.ttl, absl::Minutes(90));
  EXPECT_EQ(c.dedup.scope, ScopeKind::kPartition);
  EXPECT_EQ(c.dedup.max_memory, int64_t{3} << 29);
  EXPECT_EQ(kafka::PropertyOr(c.kafka, "sasl.username", ""), "me");
  EXPECT_EQ(kafka::PropertyOr(c.kafka, "bootstrap.servers", ""), "b");
}

TEST(ConfigTest, EachMistakeNamesItsPlaceAndFix) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("dedup": {})", "connectors[0].dedup.id: is required"},
      {R"("dedup": {"id": "key", "ttl": 24})", "dedup.ttl: \"24\" is not a duration"},
      {R"("dedup": {"id": "key", "ttl": "1M"})", "is not a duration"},
      {R"("dedup.ttl": "1h", "dedup": {"id": "key", "ttl": "2h"})", "dedup.ttl: is set twice"},
      {R"("ttl": "1h")", R"(ttl: unknown key; did you mean "dedup.ttl"?)"},
      {R"("errors.on_reject": "sotp")", R"(did you mean "stop"?)"},
      {R"("tasks": 1.5)", "not a whole number from 1 to 64"},
      {R"("topics_regex": "t")", "exactly one of topics and topics_regex"},
      {R"("start": "2024-10-04 13:05")", "has no zone"},
      {R"("filter": [{"field": "key"}])", "filter[0]: a condition takes exactly one"},
      {R"("kafka": {"enable.auto.commit": true})", "kafka.enable.auto.commit: cannot be set"},
      {R"("kafka": {"topic.auto.offset.reset": "latest"})", "cannot be set"},
      {R"("kafka": {"sesion.timeout.ms": 1})", R"(did you mean "session.timeout.ms"?)"},
      {R"("kafka": {"group.protocol": "consumer", "session.timeout.ms": 9000})",
       "the broker decides"},
      {R"("group": "${env:ONCESINK_UNSET}")", "the environment variable ONCESINK_UNSET is not set"},
      {R"("group": "${file:/no/such/file}")", "No such file"},
      {R"("sink.table": "${topic}")", "{{selector}}"},
      {R"("sink.table": "{{value.schema}}.t")", "not from a record's content"},
      {R"("sink.mode": "sql")", "sink.statement: is required"},
      {R"("sink.mode": "sql", "sink.statement": "/* */ commit")", "must be one statement"},
      {R"("sink.create": true)", "sink.key: is required with create"},
      {R"("sink.tables": {"t": {"mod": "insert"}})",
       R"(sink.tables.t.mod: unknown key; did you mean "mode"?)"},
  };
  for (const auto& [keys, message] : cases) EXPECT_THAT(Parse(keys), FailsWith(message)) << keys;
}

TEST(ConfigTest, FileTakesCommentsBomAndCrlf) {
  EXPECT_THAT(
      ParseFile(
          "\xEF\xBB\xBF// a\r\n{/* b */ \"kafka.bootstrap.servers\": [\"a\", "
          "\"b\"],\r\n\"connectors\": "
          R"({"name": "a", "topics": ["t"], "sink.type": "postgres", "sink.url": "dbname=d"}})"),
      IsOk());
}

TEST(ConfigTest, SyntaxErrorGivesThePlaceAndNotTheText) {
  EXPECT_THAT(ParseFile("{\n  \"a\": 1,\n}"),
              FailsWith("line 3, column 1: not valid JSON: remove the comma"));
  EXPECT_THAT(ParseFile(R"({"password": "hunter2\q"})").status().message(),
              testing::Not(HasSubstr("hunter2")));
  EXPECT_THAT(ParseFile(std::string(100'000, '[')), FailsWith("nested"));
  EXPECT_THAT(ParseFile("\xFF\xFE{"), FailsWith("UTF-16"));
}

TEST(ConfigTest, ConnectorsCannotShareALedger) {
  const std::string rest = R"("topics": "t", "sink.type": "postgres", "sink.url": "dbname=d")";
  EXPECT_THAT(ParseFile(R"({"kafka.bootstrap.servers": "b", "connectors": [{"name": "a", )" + rest +
                        R"(}, {"name": "b", "ledger.name": "a", )" + rest + "}]}"),
              FailsWith("connectors[1].ledger.name"));
}

TEST(ReferenceTest, ResolvedValuesAreMasked) {
  setenv("ONCESINK_TEST", "s3cret-value", 1);
  EXPECT_THAT(config::Resolve("a${env:ONCESINK_TEST}$${b}"), IsOkAndHolds("as3cret-value${b}"));
  EXPECT_EQ(Redact(Redact("got s3cret-value!")), "got ${env:ONCESINK_TEST}!");
}

TEST(PostgresUrlTest, TranslatesJdbcAndRefusesWhatLibpqWouldMisread) {
  EXPECT_THAT(postgres::ToLibpqUrl(
                  "jdbc:postgresql://a:1,b:2/db?user=me&reWriteBatchedInserts=true&ssl=true"),
              IsOkAndHolds("postgresql://a:1,b:2/db?sslmode=verify-full&user=me"));
  EXPECT_THAT(postgres::ToLibpqUrl("postgresql://me:p@ss@host/db"), FailsWith("%40"));
  EXPECT_THAT(postgres::ToLibpqUrl("postgresql://me:a?b@c@host/db"), FailsWith("%40"));
  EXPECT_THAT(postgres::ToLibpqUrl("postgresql://host/db?user=me@corp"), IsOk());
  EXPECT_THAT(postgres::ToLibpqUrl("localhost:5432/db"), FailsWith("not a Postgres URL"));
}

}  // namespace
}  // namespace oncesink
