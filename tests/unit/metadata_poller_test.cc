#include "connector/task/metadata_poller.h"

#include "tests/support/testing.h"
#include "tests/unit/fake_kafka.h"

namespace oncesink {
namespace {

class MetadataPollerTest : public testing::Test {
 protected:
  MetadataPollerTest() { config_.topics = {"orders"}; }

  // Returns how many polls have ended meanwhile.
  int RunFor(absl::Duration duration) {
    int polls = 0;
    for (const absl::Duration end = clock_.elapsed + duration; clock_.elapsed < end;) {
      clock_.elapsed += absl::Milliseconds(100);
      poller_.Poll();
      if (executor_.RunWaiting() && poller_.Poll()) ++polls;
    }
    return polls;
  }

  ConnectorConfig config_;
  FakeClock clock_;
  FakeLog log_;
  ManualExecutor executor_;
  MetadataPoller poller_{config_, log_, executor_, clock_};
};

TEST_F(MetadataPollerTest, SlowsDownWhileNothingChanges) {
  EXPECT_EQ(RunFor(absl::Seconds(5)), 5);
  EXPECT_FALSE(poller_.is_quiet());
  RunFor(absl::Minutes(1));
  EXPECT_TRUE(poller_.is_quiet());
  EXPECT_EQ(RunFor(absl::Minutes(1)), 6);
}

TEST_F(MetadataPollerTest, AShortTtlKeepsPollsFrequent) {
  config_.dedup = {.id = {Select("value.id")}, .ttl = absl::Minutes(2)};
  RunFor(absl::Minutes(1));
  EXPECT_EQ(RunFor(absl::Minutes(1)), 30);
}

TEST_F(MetadataPollerTest, ARecordBringsBackAPollEverySecond) {
  RunFor(absl::Minutes(1));
  log_.partitions[0].entries.push_back({"{}"});
  RunFor(MetadataPoller::kLongestInterval);
  EXPECT_FALSE(poller_.is_quiet());
  log_.partitions[0].entries.push_back({"{}"});
  EXPECT_EQ(RunFor(absl::Seconds(5)), 5);
}

TEST_F(MetadataPollerTest, NoticesANewPartitionWithinTheLongestInterval) {
  RunFor(absl::Hours(1));
  log_.partitions.emplace_back();
  RunFor(MetadataPoller::kLongestInterval);
  EXPECT_EQ(poller_.latest()->topics[0].partitions, 3);
}

TEST_F(MetadataPollerTest, EndQuietBringsTheNextPollForward) {
  RunFor(absl::Minutes(1));
  while (RunFor(absl::Milliseconds(100)) == 0) {
  }
  poller_.EndQuiet();
  EXPECT_EQ(RunFor(MetadataPoller::kInterval), 1);
}

TEST_F(MetadataPollerTest, DoesNotSlowDownWhileATopicIsMissing) {
  ConfigureLogs(LogFormat::kText, LogLevel::kError);
  config_.topics = {"orders", "refunds"};
  EXPECT_EQ(RunFor(absl::Minutes(1)), 60);
}

}  // namespace
}  // namespace oncesink
