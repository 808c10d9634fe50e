#include "clients/redis/settings.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

using redis::Address;

std::string PartsOf(std::string_view url) {
  const Address a = Address::Parse(url).value();
  return absl::StrCat(a.tls ? "tls " : "", a.user, "|", a.password, "|", a.host, "|", a.port, "|",
                      a.database);
}

TEST(RedisAddressTest, TakesEveryPart) {
  EXPECT_EQ(PartsOf("redis://cache"), "||cache|6379|0");
  EXPECT_EQ(PartsOf(" REDISS://my_cache.local:6380/ "), "tls ||my_cache.local|6380|0");
  EXPECT_EQ(PartsOf("redis://me:pw@10.0.0.1:1/15"), "me|pw|10.0.0.1|1|15");
  EXPECT_EQ(PartsOf("redis://::1:6380/3"), "||::1|6380|3");
  EXPECT_EQ(PartsOf("redis://[::1]"), "||::1|6379|0");
  EXPECT_EQ(PartsOf("redis://[fe80::1%eth0]:7000/2"), "||fe80::1%eth0|7000|2");
}

TEST(RedisAddressTest, LoginNeedsNoEncodingAndMayHaveIt) {
  EXPECT_EQ(PartsOf("redis://pw@cache"), "|pw|cache|6379|0");
  EXPECT_EQ(PartsOf("redis://:a@b/c?d#e, f@cache/1"), "|a@b/c?d#e, f|cache|6379|1");
  EXPECT_EQ(PartsOf("redis://m%40e:100%+%2F%zz@cache"), "m@e|100%+/%zz|cache|6379|0");
}

TEST(RedisAddressTest, ErrorNamesTheCauseAndNeverThePassword) {
  for (const auto& [rest, cause] :
       {std::pair("cache:0", "port"), std::pair("cache:65536", "port"),
        std::pair("cache:x", "port"), std::pair("", "no host"), std::pair("/0", "no host"),
        std::pair(":6379", "no host"), std::pair("cache/one", "database"),
        std::pair("cache/-1", "database"), std::pair("cache/1/../2", "database"),
        std::pair("cache?db=1", "no parameters"), std::pair("cache#1", "no parameters"),
        std::pair("a:1,b:2", "one host"), std::pair("::1", "not a Redis URL")}) {
    const absl::Status status = Address::Parse(absl::StrCat("redis://:swordfish@", rest)).status();
    EXPECT_THAT(status, FailsWith(cause)) << rest;
    EXPECT_THAT(status.message(), testing::Not(HasSubstr("swordfish")));
  }
  EXPECT_THAT(Address::Parse("http://cache"), FailsWith("scheme"));
  EXPECT_THAT(Address::Parse("cache:6379"), FailsWith("scheme"));
}

}  // namespace
}  // namespace oncesink
