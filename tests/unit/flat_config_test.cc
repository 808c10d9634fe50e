#include "config/flat.h"
#include "connector/api/submission.h"
#include "connector/cli/sinks.h"
#include "sinks/custom/custom.h"
#include "tests/support/testing.h"

namespace oncesink::config {
namespace {

using testing::Pair;

const std::vector<SinkType>& Sinks() {
  static const std::vector<SinkType> sinks = [] {
    using Kind = sdk::Key::Kind;
    std::vector<SinkType> all = cli::BuiltInSinks();
    all.push_back(custom_sink::TypeOf({"own",
                                       {{"undeclared"},
                                        {"table", Kind::kPlain},
                                        {"pin", Kind::kSecret},
                                        {"server", Kind::kAddress}}}));
    return all;
  }();
  return sinks;
}

Node Parse(const std::string& text) { return ParseJson(text).value(); }

FlatConfig Shown(const Node& written) {
  return Show(written, api::ConnectorExposure(written, Sinks()));
}

Node FromFlat(const FlatConfig& flat) {
  Node node = {Node::Kind::kObject};
  for (const auto& [key, text] : flat) node.children.push_back({Node::Kind::kString, key, text});
  return node;
}

// The stored config after it has been read, had these keys set, and been sent back.
absl::StatusOr<std::string> Edited(const Node& stored, const FlatConfig& edits) {
  FlatConfig flat = Shown(stored);
  for (const auto& edit : edits) {
    std::erase_if(flat, [&](const auto& entry) { return entry.first == edit.first; });
    flat.push_back(edit);
  }
  ASSIGN_OR_RETURN(const Node restored,
                   Restore(FromFlat(flat), stored, api::ConnectorExposure(stored, Sinks())));
  return ToJson(restored);
}

TEST(FlatConfigTest, ObjectsBecomeKeysExceptTemplates) {
  EXPECT_THAT(
      Shown(Parse(R"({"topics": ["a", "b"], "tasks": 2, "start": null, "filter": [{"in": [1.50]}],
      "sink": {"type": "http", "body": {"a": "{{key}}"}, "auth": {"token": 1234}}})")),
      ElementsAre(Pair("topics", "a,b"), Pair("tasks", "2"), Pair("filter", R"([{"in":[1.50]}])"),
                  Pair("sink.type", "http"), Pair("sink.body", R"({"a":"{{key}}"})"),
                  Pair("sink.auth.token", "[secret]")));
}

TEST(FlatConfigTest, ALoneItemIsAList) {
  EXPECT_THAT(Shown(Parse(R"({"filter": {"field": "key"}})")),
              ElementsAre(Pair("filter", R"([{"field":"key"}])")));
}

TEST(FlatConfigTest, EachValueIsShownAsItsOptionDeclaresAndCanBeSentBack) {
  struct Case {
    std::string sink, key, written;
    std::string shown = written;
  };
  const std::vector<Case> cases = {
      {"postgres", "sink.url", "postgresql://me:p%40w@db:5432/shop",
       "postgresql://me:[secret]@db:5432/shop"},
      {"postgres", "sink.url", "postgresql://me:p/w@d@db/shop", "postgresql://me:[secret]@db/shop"},
      {"postgres", "sink.url", "postgresql://me@a:1,[::1]:2/shop?sslmode=require"},
      {"postgres", "sink.url", "jdbc:postgresql://db/shop?password=a@b&ssl=true",
       "jdbc:postgresql://db/shop?password=[secret]&ssl=true"},
      {"postgres", "sink.url", "postgresql:///shop?pass%77ord=a",
       "postgresql:///shop?pass%77ord=[secret]"},
      {"postgres", "sink.url", R"(host=db password = 'a \' b' user=me)",
       "host=db password = '[secret]' user=me"},
      {"postgres", "sink.url", "password=a&b user=me", "password=[secret] user=me"},
      {"postgres", "sink.url", "host=db scram_client_key=a= options=b",
       "host=db scram_client_key=[secret] options=[secret]"},
      {"postgres", "sink.url", "host=db password='never closed", "host=db[secret]"},
      {"postgres", "sink.password", "a", "[secret]"},
      {"postgres", "sink.password", "${env:PW}"},
      {"postgres", "sink.pasword", "a", "[secret]"},
      {"postgres", "sink.columns.password", "value.p"},
      {"postgres", "sink.tables.shop.v1.token.table", "tokens"},
      {"postgres", "sink.tables.shop.password", "a", "[secret]"},
      {"redis", "sink.url", "redis://:a@b/c?d@cache/1", "redis://:[secret]@cache/1"},
      {"redis", "sink.url", "redis://me:/pw@cache", "redis://me:[secret]@cache"},
      {"redis", "sink.url", "rediss://pw@cache:6379", "rediss://[secret]@cache:6379"},
      {"redis", "sink.value", R"({"token": "{{value.t}}", "v": 1})"},
      {"kafka", "sink.key", "{ }"},
      {"kafka", "sink.kafka.linger.ms", "5"},
      {"kafka", "sink.kafka.acks", "all"},
      {"kafka", "kafka.sasl.mechanism", "PLAIN"},
      {"kafka", "kafka.sasl.username", "me"},
      {"kafka", "kafka.sasl.password", "a", "[secret]"},
      {"kafka", "kafka.sasl.oauthbearer.extensions", "a=b", "[secret]"},
      {"kafka", "kafka.sasl.jaas.config", "a", "[secret]"},
      {"http", "sink.proxy", "me:pw@proxy:3128", "me:[secret]@proxy:3128"},
      {"http", "sink.proxy", "none"},
      {"http", "schema_registry.url", "http://a:pw@one, http://two:1/x",
       "http://a:[secret]@one, http://two:1/[secret]"},
      {"http", "sink.url", "https://${env:USER}:${env:PW}@api/{{key}}"},
      {"http", "sink.url", "https://token:@api", "https://[secret]:@api"},
      {"http", "sink.url", "https://me:p/w@api", "https://[secret]"},
      {"http", "sink.url", "https://api/a@b/c", "https://api/[secret]/[secret]"},
      {"http", "sink.url", "${env:BASE}/bot${env:T}/{{value[\"a/b\"]}}",
       "${env:BASE}/[secret]${env:T}/{{value[\"a/b\"]}}"},
      {"http", "sink.url", "https://api:8443/x?k=v&n={{key}}&dG9r==",
       "https://api:8443/[secret]?k=[secret]&n={{key}}&[secret]"},
      {"http", "sink.headers.X-Credential", "a", "[secret]"},
      {"http", "sink.headers.X-Key", "{{key}}"},
      {"http", "sink.headers.content-type", "text/csv"},
      {"http", "sink.body", R"({"routing": "k", "pin": 1, "id": "{{key}}"})",
       R"({"routing":"[secret]","pin":"[secret]","id":"{{key}}"})"},
      {"http", "sink.body", "t=abc&id={{key}}", "[secret]{{key}}"},
      {"http", "sink.auth", "me:pw", "[secret]"},
      {"http", "sink.routes", R"([{"url": "http://h/a", "method": "PUT"}])",
       R"([{"url":"http://h/[secret]","method":"PUT"}])"},
      {"own", "sink.undeclared", "a", "[secret]"},
      {"own", "sink.table", "a"},
      {"own", "sink.pin", "a", "[secret]"},
      {"own", "sink.server", "db.example:9000"},
      {"own", "sink.server", "Server=db;Pwd=a", "[secret]"},
      {"unknown", "sink.table", "a", "[secret]"},
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(c.key + " = " + c.written);
    const Node stored = FromFlat({{"sink.type", c.sink}, {c.key, c.written}});
    EXPECT_EQ(Shown(stored).back().second, c.shown);
    EXPECT_THAT(Edited(stored, {}), IsOkAndHolds(ToJson(stored)));
  }
}

// It would be hidden, which is safe, but hardly meant.
TEST(FlatConfigTest, NoBuiltInOptionIsUndeclared) {
  std::vector<Key> keys = ConnectorKeys();
  for (const SinkType& sink : cli::BuiltInSinks()) keys.append_range(sink.keys);
  Options nested;
  http::Auth auth;
  http::DeclareAuth(nested, auth);
  RegistryConfig registry;
  DeclareRegistry(nested, registry);
  Condition condition;
  DeclareCondition(nested, condition);
  keys.append_range(nested.Describe());
  for (const Key& key : keys)
    EXPECT_TRUE(key.shape.exposure.is_declared()) << key.name << " needs Plain or Secret";
}

TEST(FlatConfigTest, AnEditKeepsTheSecretsBesideIt) {
  const Node stored = Parse(R"({"sink": {"type": "http", "body": {"a": 1, "b": 2},
      "routes": [{"url": "http://h/a", "auth": {"token": "t"}}]}})");
  EXPECT_THAT(
      Edited(
          stored,
          {{"sink.body", R"({"a": "[secret]", "b": 3})"},
           {"sink.routes",
            R"([{"url": "http://h/[secret]", "auth": {"token": "[secret]"}, "method": "PUT"}])"}}),
      IsOkAndHolds(R"({"sink.type":"http","sink.body":{"a":1,"b":3},"sink.routes":)"
                   R"([{"url":"http://h/a","auth":{"token":"t"},"method":"PUT"}]})"));
  EXPECT_THAT(Edited(stored, {{"sink.password", "[secret]"}}), FailsWith("send the real one"));
}

TEST(FlatConfigTest, RoutesThatSwapPlacesDoNotSwapSecrets) {
  const Node stored = Parse(R"({"sink.type": "http", "sink.routes": [
      {"url": "http://h/a", "method": "PUT"}, {"url": "http://h/b", "method": "POST"}]})");
  EXPECT_THAT(Edited(stored, {{"sink.routes", R"([{"url": "http://h/[secret]", "method": "POST"},
                                                  {"url": "http://h/[secret]", "method": "PUT"}])"}}),
              FailsWith("send the real one"));
}

TEST(FlatConfigTest, ASecretFollowsNoChangedAddress) {
  const Node http = Parse(R"({"sink": {"type": "http", "url": "http://h", "auth.token": "t"}})");
  for (const char* key :
       {"sink.url", "sink.proxy", "sink.headers.Host", "sink.auth.token_url", "sink.type",
        "kafka.bootstrap.servers", "schema_registry.url", "ledger.url"})
    EXPECT_THAT(Edited(http, {{key, "other"}}), FailsWith(absl::StrCat("has changed, in ", key)));

  const Node own = Parse(R"({"sink": {"type": "own", "pin": "1", "server": "a", "table": "t"}})");
  EXPECT_THAT(Edited(own, {{"sink.table", "other"}}), IsOkAndHolds(HasSubstr(R"(pin":"1")")));
  for (const char* key : {"sink.server", "sink.undeclared"})
    EXPECT_THAT(Edited(own, {{key, "other"}}), FailsWith("address has changed"));
}

}  // namespace
}  // namespace oncesink::config
