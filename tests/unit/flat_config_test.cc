#include "config/flat.h"
#include "tests/support/testing.h"

namespace oncesink::config {
namespace {

using testing::Pair;

Node Json(const std::string& text) { return ParseJson(text).value(); }

std::string ShownUrl(const std::string& url) {
  return Show({.kind = Node::Kind::kObject, .children = {{Node::Kind::kString, "sink.url", url}}})
      .at(0)
      .second;
}

TEST(FlatConfigTest, ObjectsBecomeKeysExceptTemplates) {
  EXPECT_THAT(
      Show(Json(R"({"topics": ["a", "b"], "tasks": 2, "start": null, "filter": [{"in": [1.50]}],
      "sink": {"body": {"a": "{{key}}"}, "columns": {"password": "value.p"}, "auth": {"token": 1234}}})")),
      ElementsAre(Pair("topics", "a,b"), Pair("tasks", "2"), Pair("filter", R"([{"in":[1.50]}])"),
                  Pair("sink.body", R"({"a":"{{key}}"})"), Pair("sink.columns.password", "value.p"),
                  Pair("sink.auth.token", "[secret]")));
}

TEST(FlatConfigTest, JsonInAStringIsMaskedAndALoneItemIsAList) {
  EXPECT_THAT(
      Show(Json(
          R"({"filter": {"field": "key"}, "sink.body": "{\"api_key\": \"k\"}", "sink.key": "{ }"})")),
      ElementsAre(Pair("filter", R"([{"field":"key"}])"),
                  Pair("sink.body", R"({"api_key":"[secret]"})"), Pair("sink.key", "{ }")));
}

TEST(FlatConfigTest, PasswordsInAddressesAreMasked) {
  for (const auto& [url, shown] : std::vector<std::pair<std::string, std::string>>{
           {"postgresql://me:p%40w@db:5432/shop", "postgresql://me:[secret]@db:5432/shop"},
           {"postgresql://me@db:5432/shop?sslmode=require",
            "postgresql://me@db:5432/shop?sslmode=require"},
           {"jdbc:postgresql://db/shop?password=a@b&ssl=true",
            "jdbc:postgresql://db/shop?password=[secret]&ssl=true"},
           {R"(host=db password = 'a \' b' user=me)", "host=db password = [secret] user=me"},
           {"password=a&b user=me", "password=[secret] user=me"},
           {"redis://:a@b/c@cache", "redis://:[secret]@cache"},
           {"redis://me:/pw@cache", "redis://me:[secret]@cache"},
           {"rediss://pw@cache:6379", "rediss://[secret]@cache:6379"},
           {"me:pw@proxy:3128", "me:[secret]@proxy:3128"},
           {"http://a:pw@one, http://b:pw@two", "http://a:[secret]@two"},
           {"https://${env:USER}:${env:PW}@api/x", "https://${env:USER}:${env:PW}@api/x"},
           {"https://api:8443/x?api_key=k&n={{key}}",
            "https://api:8443/x?api_key=[secret]&n={{key}}"},
       }) {
    EXPECT_EQ(ShownUrl(url), shown);
  }
}

TEST(FlatConfigTest, WhatIsShownCanBeSentBack) {
  const Node stored = Json(
      R"({"sink": {"body": {"a": 1}, "routes": [{"url": "http://h", "auth": {"token": "t"}}]}})");
  Node sent = {Node::Kind::kObject};
  for (const auto& [key, text] : Show(stored))
    sent.children.push_back({Node::Kind::kString, key, text});
  sent.children[0].text = R"({"a": 2})";
  EXPECT_EQ(ToJson(Restore(sent, stored).value()),
            R"({"sink.body":{"a":2},"sink.routes":[{"url":"http://h","auth":{"token":"t"}}]})");

  sent.children.push_back({Node::Kind::kString, "sink.proxy", "http://other"});
  EXPECT_THAT(Restore(sent, stored), FailsWith("address has changed"));
  EXPECT_THAT(Restore(Json(R"({"sink.password": "[secret]"})"), stored),
              FailsWith("send the real one"));
}

}  // namespace
}  // namespace oncesink::config
