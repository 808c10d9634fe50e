// What a Redis Cluster's sink stores, which every later release must read.

#include "sinks/redis/cluster_step.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

using redis_sink::StepState;

// The values are those of CLUSTER KEYSLOT.
TEST(RedisSlotsTest, OnlyTheFirstTagThatIsNotEmptyCounts) {
  EXPECT_EQ(redis::SlotOf("123456789"), 12739);
  EXPECT_EQ(redis::SlotOf("a{123456789}{b}"), 12739);
  EXPECT_EQ(redis::SlotOf("foo"), 12182);
  EXPECT_NE(redis::SlotOf("{}{foo}"), 12182);
}

TEST(RedisSlotsTest, EverySlotHasATag) {
  for (redis::Slot slot = 0; slot < redis::kSlots; ++slot)
    ASSERT_EQ(redis::SlotOf(redis::TagFor(slot)), slot);
  EXPECT_EQ(redis::TagFor(redis::SlotOf("0")), "0");
}

TEST(StepStateTest, HasTheDocumentedBytesAndRefusesALaterVersion) {
  const std::string packed = "\x01\x02xy\x06\x01\x0e\x01!";
  EXPECT_EQ((StepState{"xy", 3, true, 7, "!"}).Pack(), packed);
  EXPECT_EQ(StepState::Of({.sink_state = packed}).value().Pack(), packed);
  EXPECT_THAT(StepState::Of({.sink_state = "\x02"}), FailsWith("later oncesink"));
  EXPECT_THAT(StepState::Of({.sink_state = packed.substr(0, 5)}), FailsWith("damaged"));
}

TEST(StepStateTest, SharesTheReplaysFieldAndAReaderThatDoesNotKnowItRefusesThat) {
  const ReplayQueue queue = {.runs = {{"topic-id", NextOffset{1}, NextOffset{2}, 1}}};
  const std::string packed = PackReplays(queue, "state");
  EXPECT_EQ(packed, PackReplays(queue) + "\x06~state");
  std::string state;
  EXPECT_EQ(UnpackReplays(packed, &state), queue);
  EXPECT_EQ(state, "state");
  EXPECT_EQ(UnpackReplays(packed), std::nullopt);
}

}  // namespace
}  // namespace oncesink
