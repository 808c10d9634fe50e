#include "absl/log/check.h"
#include "absl/strings/substitute.h"
#include "clients/redis/connection.h"
#include "sinks/redis/redis.h"
#include "tests/support/sink_contract.h"

namespace oncesink {
namespace {

class RedisRig final : public SinkRig {
 public:
  RedisRig() { CHECK_OK(redis_.Run({"SET", prefix_ + ":total", "10"})); }
  ~RedisRig() override {
    for (const redis::Reply& key : redis_.Run({"KEYS", prefix_ + "*"}).value().items)
      CHECK_OK(redis_.Run({"DEL", key.text}));
  }

  // The command that can fail comes last, so a record that is applied by halves would show.
  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    const std::string json = absl::Substitute(R"({"type": "redis", "url": "$0", "commands": [
        {"command": "rpush", "key": "$1:list", "value": "{{value.id}}"},
        {"command": "incrby", "key": "$1:total", "value": "{{value.n}}"}]})",
                                              url_, prefix_);
    return ParseSinkConfig(redis_sink::Type(), json).make({{ledger_name, prefix_}, Log()});
  }

  std::vector<std::string> Stored() override {
    std::vector<std::string> ids;
    for (const redis::Reply& item :
         redis_.Run({"LRANGE", prefix_ + ":list", "0", "-1"}).value().items)
      ids.push_back(item.text);
    return ids;
  }

  std::string RefusedNumber() const override { return "9223372036854775807"; }

 private:
  const std::string url_ = ServiceAddress("REDIS_URL");
  const std::string prefix_ = UniqueName();
  redis::Connection redis_{{.url = {url_}}};
};

INSTANTIATE_TEST_SUITE_P(Redis, SinkContract,
                         testing::Values([] { return std::make_unique<RedisRig>(); }));

}  // namespace
}  // namespace oncesink
