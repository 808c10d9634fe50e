#include "absl/log/check.h"
#include "absl/strings/substitute.h"
#include "clients/redis/cluster.h"
#include "sinks/redis/config.h"
#include "sinks/redis/redis.h"
#include "tests/servers/scratch_topics.h"
#include "tests/support/sink_contract.h"

namespace oncesink {
namespace {

class RedisRig final : public SinkRig {
 public:
  // `server` has the sink's keys that say where Redis is. With `is_spread`, each record has keys in
  // two slots.
  explicit RedisRig(std::string server, bool is_spread = false)
      : server_(std::move(server)),
        list_(absl::StrCat("{", topics_.prefix(), "}:list")),
        total_(is_spread ? topics_.prefix() + ":total" : list_ + ":total") {
    Run({"SET", total_, "10"});
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): A failure here should end the tests.
  ~RedisRig() override {
    for (const char* ledger : {"orders", "another"}) CHECK_OK(Connect(ledger)->ledger().Delete());
    for (const std::string& key : {list_, total_}) Run({"DEL", key});
  }

  // The command that can fail comes last, so a record that is applied by halves would show.
  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    const std::string json = absl::Substitute(R"({"type": "redis", $0, "commands": [
        {"command": "rpush", "key": "$1", "value": "{{value.id}}"},
        {"command": "incrby", "key": "$2", "value": "{{value.n}}"}]})",
                                              server_, list_, total_);
    return ParseSinkConfig(redis_sink::Type(), json)
        .make({.ledger = {ledger_name, topics_.prefix()},
               .log = Log(),
               .kafka = topics_.properties()});
  }

  std::vector<std::string> Stored() override {
    std::vector<std::string> ids;
    for (const redis::Reply& item : Run({"LRANGE", list_, "0", "-1"}).items)
      ids.push_back(item.text);
    return ids;
  }

  std::string RefusedNumber() const override { return "9223372036854775807"; }

 private:
  redis::Reply Run(std::initializer_list<std::string_view> words) {
    config::Problems problems;
    const config::Node node = config::ParseJson(absl::StrCat("{", server_, "}")).value();
    const redis::Settings settings =
        config::ObjectOf<redis::Settings>("object", redis::DeclareSettings, redis::CheckSettings)
            .parse({node, "", problems})
            .value();
    redis::Cluster::Work work;
    work.Add(words);
    if (settings.is_cluster) return redis::Cluster(settings).Run(work).value().at(0);
    return redis::Connection(settings).Run(work.commands[0]).value();
  }

  ScratchTopics topics_;
  const std::string server_;
  const std::string list_;
  const std::string total_;
};

// `keys` has $0 for the address in that variable.
auto RedisAt(const char* variable, std::string_view keys, bool is_spread = false) {
  return testing::Values([=] {
    return std::make_unique<RedisRig>(absl::Substitute(keys, ServiceAddress(variable)), is_spread);
  });
}

constexpr std::string_view kOneServer = R"("url": "$0")";
constexpr std::string_view kCluster = R"("url": "$0", "cluster": true)";

INSTANTIATE_TEST_SUITE_P(Redis, SinkContract, RedisAt("REDIS_URL", kOneServer));
INSTANTIATE_TEST_SUITE_P(RedisSentinel, SinkContract, RedisAt("REDIS_SENTINELS", R"(
                             "sentinel": {"master": "dev", "addresses": "$0"})"));
INSTANTIATE_TEST_SUITE_P(RedisCluster, SinkContract, RedisAt("REDIS_CLUSTER_URL", kCluster));
INSTANTIATE_TEST_SUITE_P(RedisClusterAcrossSlots, SinkContract,
                         RedisAt("REDIS_CLUSTER_URL", kCluster, /*is_spread=*/true));
INSTANTIATE_TEST_SUITE_P(RedisOnValkey, SinkContract, RedisAt("VALKEY_URL", kOneServer));
INSTANTIATE_TEST_SUITE_P(RedisClusterOnValkey, SinkContract,
                         RedisAt("VALKEY_CLUSTER_URL", kCluster, /*is_spread=*/true));

}  // namespace
}  // namespace oncesink
