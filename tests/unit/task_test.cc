#include "connector/task/task.h"

#include "connector/source/fetch_sizer.h"
#include "connector/source/log_places.h"
#include "tests/support/sink_contract.h"
#include "tests/unit/task_fixture.h"

namespace oncesink {
namespace {

class MemoryRig final : public SinkRig {
 public:
  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    return std::make_unique<MemorySink>(store_, ledger_name);
  }
  std::vector<std::string> Stored() override { return store_.ids; }
  std::string RefusedNumber() const override { return "-1"; }

 private:
  MemoryStore store_;
};

INSTANTIATE_TEST_SUITE_P(Memory, SinkContract,
                         testing::Values([] { return std::make_unique<MemoryRig>(); }));

TEST_F(TaskTest, ReadsTheWholeTopicThoughGivenOnlyItsFirstPartition) {
  Append("a", 0);
  Append("a", 1);
  Append("b", 1);
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
  EXPECT_EQ(worker().task.status().counters.records, (Counts{.written = 2, .duplicates = 1}));
}

TEST_F(TaskTest, StandsByWithoutTheFirstPartition) {
  worker().group.next_assignment = {{"orders", 1}};
  Append("a", 1);
  RunUntilIdle();
  EXPECT_EQ(worker().task.status().state, State::kStandby);
  EXPECT_THAT(store_.ids, IsEmpty());
}

TEST_F(TaskTest, SaysWhyItStandsByAfterARebalanceThatTookEverythingFirst) {
  RunUntilIdle();
  ConfigureLogs(LogFormat::kText, LogLevel::kInfo);
  testing::internal::CaptureStderr();
  for (const std::vector<Partition>& given : {std::vector<Partition>(), {{"orders", 1}}}) {
    worker().group.news = given;
    RunUntilIdle();
  }
  Worker successor(*this, "successor");
  Settle(successor);
  RunFor(absl::Seconds(2));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("another has it"));
}

TEST_F(TaskTest, RepeatAtTheTtlIsDeliveredAndOneJustBeforeIsNot) {
  Append("a", 0, kTtl);
  Append("a", 0, absl::Milliseconds(1));
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a"));
  Append("a");
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a", "a"));
}

TEST_F(TaskTest, OldTimestampCountsFromThePartitionsTime) {
  Append("recent");
  Append("late", 0, 10 * kTtl);
  Append("late");
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("recent", "late"));
}

TEST_F(TaskTest, FastProducerClockNeitherExpiresNorExtendsOtherIds) {
  Append("a");
  Append("future", 0, -100 * kTtl);
  Append("b");
  RunFor(absl::Seconds(5));
  Append("a");
  Append("b", 0, -kTtl);
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a", "future", "b", "b"));
}

TEST_F(TaskTest, DowntimeExpiresNothing) {
  Append("a");
  RunUntilIdle();
  Crash();
  for (int i = 0; i < 1000; ++i) Append("a", 1);
  clock_.elapsed += 100 * kTtl;
  RunFor(absl::Seconds(3));
  EXPECT_THAT(store_.ids, ElementsAre("a"));
  EXPECT_THAT(ledger().chunks, IsEmpty());
}

TEST_F(TaskTest, OpenTransactionHoldsExpiryBack) {
  Append("a", 0);
  Append("a", 1);
  log_.partitions[1].open_transaction_at = 0;
  RunFor(3 * kTtl);
  log_.partitions[1].open_transaction_at.reset();
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a"));
}

TEST_F(TaskTest, IdleTopicFreesItsStateAfterTheTtl) {
  Append("a");
  RunFor(kTtl - absl::Seconds(1));
  EXPECT_THAT(ledger().chunks, SizeIs(1));
  RunFor(absl::Seconds(5));
  EXPECT_THAT(ledger().chunks, IsEmpty());
  EXPECT_EQ(worker().task.status().window.bytes, 0);
}

TEST_F(TaskTest, ForeverNeverExpires) {
  config_.dedup.ttl = absl::InfiniteDuration();
  Append("a");
  RunUntilIdle();
  clock_.elapsed += absl::Hours(100'000);
  RunFor(absl::Seconds(3));
  Append("a");
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a"));
}

TEST_F(TaskTest, ClockThatJumpsBackStillDeduplicates) {
  RunFor(absl::Seconds(3));
  clock_.skew = -10 * kTtl;
  Append("a");
  RunFor(absl::Seconds(3));
  Append("a");
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a"));
}

TEST_F(TaskTest, MergedChunksSurviveACrashAndThenExpire) {
  for (int i = 0; i < 100; ++i) {
    Append(absl::StrCat(i));
    RunFor(absl::Milliseconds(250));
  }
  EXPECT_LT(ledger().chunks.size(), 20U);
  Crash();
  for (int i = 0; i < 100; ++i) Append(absl::StrCat(i), 1);
  RunFor(kTtl + absl::Seconds(5));
  EXPECT_THAT(store_.ids, SizeIs(100));
  EXPECT_THAT(ledger().chunks, IsEmpty());
}

TEST_F(TaskTest, PositionPassesATrailingMarker) {
  Append("a");
  log_.partitions[0].entries.emplace_back();
  RunUntilIdle();
  EXPECT_EQ((ledger().partitions[{"orders", 0}].position.next), NextOffset{2});
}

TEST_F(TaskTest, OutageIsRetriedWithTheBufferAndTheWindowKept) {
  Append("a");
  RunUntilIdle();
  store_.is_down = true;
  Append("b");
  Append("a");
  RunFor(absl::Seconds(30));
  EXPECT_EQ(worker().task.status().state, State::kRetrying);
  store_.is_down = false;
  RunFor(absl::Seconds(6));
  EXPECT_EQ(worker().task.status().state, State::kRunning);
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
  EXPECT_THAT(ledger().letters, IsEmpty());
  EXPECT_EQ(worker().reader.events_read, 3);
  EXPECT_EQ(store_.chunks_loaded, 0);
}

TEST_F(TaskTest, LostReplyGoesOnFromWhatIsStored) {
  store_.commit_faults = {ReplyLost("gone")};
  Append("a");
  RunUntilIdle();
  Append("a");
  Append("b");
  RunFor(absl::Seconds(1));
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
  EXPECT_EQ(store_.chunks_loaded, 1);
}

TEST_F(TaskTest, RollbackOfTheSinkIsReplayedEvenWhenIdle) {
  Append("a");
  RunUntilIdle();
  const MemoryStore snapshot = store_;
  Append("b");
  RunUntilIdle();
  store_ = snapshot;
  RunFor(absl::Seconds(5));
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
}

TEST_F(TaskTest, RollbackUndoesExpiryToo) {
  Append("a");
  RunUntilIdle();
  const MemoryStore snapshot = store_;
  Append("a");
  RunFor(2 * kTtl);
  store_ = snapshot;
  RunFor(absl::Seconds(5));
  EXPECT_THAT(store_.ids, ElementsAre("a"));
  EXPECT_EQ((ledger().partitions[{"orders", 0}].position.counts.duplicates), 1);
}

TEST_F(TaskTest, RollbackOfAQuietPartitionIsNoticedWhileAnotherIsBusy) {
  RunUntilIdle();
  const MemoryStore snapshot = store_;
  Append("quiet", 0);
  RunUntilIdle();
  store_ = snapshot;
  for (int i = 0; i < 20; ++i) {
    Append(absl::StrCat(i), 1);
    RunFor(absl::Milliseconds(250));
  }
  EXPECT_THAT(store_.ids, testing::Contains("quiet"));
  EXPECT_THAT(store_.ids, SizeIs(21));
}

TEST_F(TaskTest, TtlRunsFromTheEndOfASlowCommit) {
  store_.during_commit = [&] { clock_.elapsed += 2 * kTtl; };
  Append("a");
  RunFor(absl::Seconds(3));
  store_.during_commit = [] {};
  log_.partitions[0].entries.push_back(log_.partitions[0].entries[0]);
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a"));
}

TEST_F(TaskTest, StandbyFreesAWindowThatItDoesNotFollow) {
  config_.dedup.scope = ScopeKind::kPartition;
  config_.dedup.ttl = absl::InfiniteDuration();
  Append("a");
  RunUntilIdle();
  worker().group.news.emplace();
  Worker successor(*this, "successor");
  Settle(successor);
  RunFor(absl::Seconds(50));
  EXPECT_EQ(worker().task.status().window.ids, 1);
  RunFor(absl::Seconds(20));
  EXPECT_EQ(worker().task.status().window.bytes, 0);
}

TEST_F(TaskTest, MergeThatFailsCostsNoLoad) {
  store_.write_fault = [&] {
    const bool is_merge =
        ledger().chunks.size() == 8 && worker().task.status().counters.retries == 0;
    return is_merge ? Unavailable("down") : absl::OkStatus();
  };
  for (int id = 0; id < 8; ++id) {
    Append(absl::StrCat(id));
    RunUntilIdle();
  }
  RunFor(absl::Seconds(5));
  EXPECT_EQ(worker().task.status().counters.retries, 1);
  EXPECT_EQ(store_.chunks_loaded, 0);
}

TEST_F(TaskTest, StandbyFollowsMergesAndExpiryAndLacksNothingAtTheTakeover) {
  Worker standby(*this, "standby");
  standby.group.next_assignment.clear();
  int64_t fewest_ids = std::numeric_limits<int64_t>::max();
  for (int second = 0; second < 150; ++second) {
    Append(absl::StrCat(second));
    RunFor(absl::Seconds(1));
    Settle(standby);
    const WindowStatus window = standby.task.status().window;
    if (second > 70) fewest_ids = std::min(fewest_ids, window.ids);
    ASSERT_LE(window.chunks_loaded, 4) << "it has started over, in second " << second;
  }
  EXPECT_GE(fewest_ids, 55);
  EXPECT_LE(standby.task.status().window.ids, 80);

  Crash();
  RunFor(absl::Seconds(3), standby);
  Append("149");
  standby.group.news = {{"orders", 0}};
  Settle(standby);
  EXPECT_EQ(standby.task.status().window.chunks_loaded, 0);
  EXPECT_EQ(standby.task.status().counters.records.duplicates, 1);
}

TEST_F(TaskTest, OutageEndsThoughAnOpenTransactionLeavesLag) {
  log_.partitions[0].entries.emplace_back();
  log_.partitions[1].entries.emplace_back();
  Append("a");
  log_.partitions[0].open_transaction_at = 1;
  RunUntilIdle();
  store_.is_down = true;
  RunFor(absl::Seconds(3));
  store_.is_down = false;
  RunFor(absl::Seconds(8));
  EXPECT_EQ(worker().task.status().state, State::kRunning);
}

TEST_F(TaskTest, RunOfRejectsMayBeginInTheSink) {
  config_.rejects.max_consecutive = 3;
  Append("a", 0, {}, -1);
  Append("");
  Append("");
  RunUntilIdle();
  EXPECT_THAT(*worker().task.result(), FailsWith("3 records in a row"));
  EXPECT_THAT(ledger().letters, IsEmpty());
}

TEST_F(TaskTest, FencedTaskAsksTheGroupBeforeItClaimsAgain) {
  RunUntilIdle();
  Worker successor(*this, "successor");
  Settle(successor);
  worker().group.next_assignment = {};
  Append("a");
  RunFor(absl::Seconds(10));
  EXPECT_THAT(store_.ids, IsEmpty());
  EXPECT_EQ(worker().group.joins, 2);
  Settle(successor);
  EXPECT_THAT(store_.ids, ElementsAre("a"));
}

TEST_F(TaskTest, ZombieThatReconnectsDoesNotTakeThePartitionsBack) {
  RunUntilIdle();
  store_.commit_faults = {Unavailable("the backend was ended")};
  Append("a");
  RunUntilIdle();
  Worker successor(*this, "successor");
  Settle(successor);
  worker().group.next_assignment = {};
  RunFor(absl::Seconds(10));
  EXPECT_EQ((ledger().partitions[{"orders", 0}].owner), "successor");
}

TEST_F(TaskTest, ZombieDoesNotTakeWhatItsSuccessorHasReadForAGap) {
  RunUntilIdle();
  Worker successor(*this, "successor");
  Append("a");
  Append("b");
  Settle(successor);
  log_.partitions[0].earliest = 2;
  worker().group.next_assignment = {};
  RunUntilIdle();
  EXPECT_EQ(worker().task.status().state, State::kStandby);
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
}

TEST_F(TaskTest, OwnerStopsAtAGap) {
  RunUntilIdle();
  Append("a");
  Append("b");
  log_.partitions[0].earliest = 1;
  RunUntilIdle();
  EXPECT_THAT(worker().task.result()->message(),
              HasSubstr("offsets 0 to 0 of orders:0 were deleted"));
  EXPECT_THAT(store_.ids, IsEmpty());
}

TEST_F(TaskTest, StalledSinkBoundsTheBufferAndTheGroupIsStillPolled) {
  RunUntilIdle();
  worker().sink_executor.is_stalled = true;
  for (int i = 0; i < 1000; ++i) Append(absl::StrCat(i));
  RunUntilIdle();
  const int polls = worker().group.polls;
  RunFor(absl::Seconds(10));
  EXPECT_EQ(worker().reader.events_read, 200);
  EXPECT_GT(worker().group.polls, polls);
  worker().sink_executor.is_stalled = false;
  RunUntilIdle();
  EXPECT_THAT(store_.ids, SizeIs(1000));
}

TEST_F(TaskTest, RebalanceDuringACommitRepeatsNothing) {
  config_.dedup = {};
  RunUntilIdle();
  worker().sink_executor.is_stalled = true;
  for (int i = 0; i < 150; ++i) Append(absl::StrCat(i));
  RunUntilIdle();
  worker().group.news = {{{"orders", 0}, {"orders", 1}}};
  RunUntilIdle();
  worker().sink_executor.is_stalled = false;
  RunUntilIdle();
  EXPECT_THAT(store_.ids, SizeIs(150));
}

TEST_F(TaskTest, NewPartitionJoinsTheScope) {
  Append("a");
  RunUntilIdle();
  log_.partitions.emplace_back();
  Append("a", 2);
  Append("b", 2);
  RunFor(absl::Seconds(2));
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
}

TEST_F(TaskTest, WorkerThatHasNotHeardOfANewPartitionDoesNotClaimTheRest) {
  Worker late(*this, "late");
  late.sink_executor.is_stalled = true;
  Settle(late);
  late.cluster_executor.is_stalled = true;
  log_.partitions.emplace_back();
  Append("a", 2);
  RunUntilIdle();
  Crash();

  Append("a");
  late.sink_executor.is_stalled = false;
  RunFor(absl::Seconds(2), late);
  late.cluster_executor.is_stalled = false;
  RunFor(absl::Seconds(10), late);
  EXPECT_THAT(store_.ids, ElementsAre("a"));
  EXPECT_EQ(late.task.status().counters.records, Counts{.duplicates = 1});
}

TEST_F(TaskTest, LingerHoldsASmallBatchUntilItsTimeOrAStop) {
  config_.batch.linger = absl::Seconds(2);
  Append("a");
  RunFor(absl::Seconds(1));
  EXPECT_THAT(store_.ids, IsEmpty());
  RunFor(absl::Seconds(1));
  Append("b");
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a"));
  worker().task.Stop();
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
  EXPECT_EQ(worker().task.result(), absl::OkStatus());
}

TEST_F(TaskTest, RejectsInARowAreCountedAcrossCommits) {
  config_.rejects.max_consecutive = 3;
  for (const int n : {-1, -1, 1, -1, -1, -1}) {
    EXPECT_FALSE(worker().task.result());
    Append("a" + std::to_string(store_.ids.size()), 0, {}, n);
    RunUntilIdle();
  }
  EXPECT_THAT(*worker().task.result(), FailsWith("3 records in a row"));
  EXPECT_THAT(ledger().letters, SizeIs(4));
}

TEST_F(TaskTest, RetryTimeoutRunsWhileClaimsSucceedAndCommitsFail) {
  config_.retry_timeout = absl::Seconds(20);
  store_.commit_faults.assign(1000, Unavailable("disk full"));
  Append("a");
  RunFor(absl::Seconds(19));
  EXPECT_FALSE(worker().task.result());
  RunFor(absl::Seconds(7));
  EXPECT_THAT(*worker().task.result(), FailsWith("disk full"));
}

TEST(HoldingTest, TopicsDealtInTurnSpreadEvenlyOverAnyNumberOfMembers) {
  std::vector<Topic> topics;
  for (char name = 'a'; name < 'm'; ++name) topics.push_back({{name}, "", 6});
  const std::vector<Partition> all = PartitionsOf(topics);
  for (const size_t members : {1, 2, 3, 4, 6}) {
    std::vector<Partition> held;
    for (size_t member = 0; member < members; ++member) {
      std::vector<Partition> given;
      for (size_t i = member; i < all.size(); i += members) given.push_back(all[i]);
      const Assignment assignment =
          AssignmentFor(ScopeKind::kTopic, topics, {topics, given, /*is_in_turn=*/true});
      EXPECT_THAT(assignment.scopes, SizeIs(topics.size() / members));
      held.append_range(assignment.partitions());
    }
    std::ranges::sort(held);
    EXPECT_EQ(held, all);
  }
}

TEST(FetchSizerTest, GrowsOnlyForFullFetchesThatExpandLittle) {
  FetchSizer sizer;
  EXPECT_FALSE(sizer.Observe({8, 800, 800}));
  EXPECT_FALSE(sizer.Observe({16, 64 << 10, 256 << 20}));
  EXPECT_TRUE(sizer.Observe({24, 8 << 20, 264 << 20}));
  EXPECT_EQ(sizer.size(), FetchSizer::kLargest);
  EXPECT_TRUE(sizer.Observe({8, 1 << 20, 1 << 30}));
  EXPECT_EQ(sizer.size(), FetchSizer::kBudget / 1024);
}

}  // namespace
}  // namespace oncesink
