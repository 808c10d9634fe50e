// Batches that overlap, on one lane and on two.

#include "tests/unit/task_fixture.h"

namespace oncesink {
namespace {

class PipelineTest : public TaskTest {
 protected:
  // Starts the task, and then keeps its first lane from doing anything.
  void Stall() {
    RunUntilIdle();
    worker().sink_executor.is_stalled = true;
  }
  void Resume() {
    worker().sink_executor.is_stalled = false;
    RunUntilIdle();
  }
  void AppendNow(const std::string& id, int partition, int n = 1) {
    Append(id, partition, {}, n);
    RunUntilIdle();
  }
  TaskCounters counters() { return worker().task.status().counters; }
};

TEST_F(PipelineTest, FullBatchIsEncodedWhileTheOneBeforeCommits) {
  config_.batch.max_records = 2;
  Stall();
  for (const char* id : {"a", "b", "a", "c"}) Append(id);
  RunUntilIdle();
  EXPECT_EQ(store_.batches_encoded, 2);
  Resume();
  EXPECT_THAT(store_.ids, ElementsAre("a", "b", "c"));
  EXPECT_EQ(store_.batches_encoded, 2);
}

TEST_F(PipelineTest, BatchThatIsNotFullStaysOpenForLaterRecords) {
  Stall();
  for (const char* id : {"a", "b", "c"}) AppendNow(id, 0);
  Resume();
  EXPECT_THAT(store_.ids, ElementsAre("a", "b", "c"));
  EXPECT_EQ(store_.batches_encoded, 2);
}

TEST_F(PipelineTest, CopyIsJudgedAgainOnceItsOriginalInFlightIsRejected) {
  config_.batch.max_records = 1;
  Stall();
  AppendNow("a", 0, /*n=*/-1);
  AppendNow("a", 0);
  EXPECT_EQ(store_.batches_encoded, 2);
  Resume();
  EXPECT_THAT(store_.ids, ElementsAre("a"));
  EXPECT_EQ(counters().records, (Counts{.written = 1, .rejected = 1}));
}

TEST_F(PipelineTest, RejectOfAnotherIdCostsTheNextBatchNothing) {
  config_.batch.max_records = 1;
  Stall();
  AppendNow("a", 0, /*n=*/-1);
  AppendNow("b", 0);
  Resume();
  EXPECT_THAT(store_.ids, ElementsAre("b"));
  EXPECT_EQ(store_.batches_encoded, 2);
}

TEST_F(PipelineTest, CopyOutlivesTheFailedCommitOfItsOriginal) {
  config_.batch.max_records = 1;
  Stall();
  AppendNow("a", 0);
  AppendNow("a", 1);
  store_.commit_faults = {Unavailable("down")};
  Resume();
  EXPECT_EQ(counters().records, Counts());
  RunFor(absl::Seconds(5));
  EXPECT_EQ(counters().records, (Counts{.written = 1, .duplicates = 1}));
}

TEST_F(PipelineTest, RunOfRejectsIsCountedAcrossBatchesInFlight) {
  config_.batch.max_records = 1;
  config_.rejects.max_consecutive = 3;
  for (const char* id : {"a", "b", "c", "d"}) Append(id, 0, {}, /*n=*/-1);
  RunUntilIdle();
  ASSERT_TRUE(worker().task.result());
  EXPECT_THAT(worker().task.result()->message(), HasSubstr("3 records in a row"));
  EXPECT_EQ(ledger().letters.size(), 2);
}

TEST_F(PipelineTest, RestHoldsBackOnlyBatchesThatAreNotFull) {
  config_.batch.max_records = 2;
  store_.rest = absl::Milliseconds(500);
  AppendNow("a", 0);
  AppendNow("b", 0);
  EXPECT_THAT(store_.ids, ElementsAre("a"));
  AppendNow("c", 0);
  AppendNow("d", 0);
  EXPECT_THAT(store_.ids, ElementsAre("a", "b", "c"));
  RunFor(store_.rest);
  EXPECT_THAT(store_.ids, ElementsAre("a", "b", "c", "d"));
}

class TwoLanesTest : public PipelineTest {
 protected:
  TwoLanesTest() { config_.tasks = 2; }
};

TEST_F(TwoLanesTest, LaterBatchIsWrittenAtOnceAndCommitsInTurn) {
  Stall();
  AppendNow("a", 0);
  AppendNow("b", 1);
  EXPECT_EQ(store_.batches_written_ahead, 1);
  EXPECT_THAT(store_.ids, IsEmpty());
  Resume();
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
  EXPECT_EQ(store_.rollbacks, 0);
}

TEST_F(TwoLanesTest, MaintenanceThatFallsDueLeavesNoLaneIdleBehindASlowBatch) {
  Stall();
  AppendNow("a", 0);
  RunFor(absl::Seconds(15));
  AppendNow("b", 1);
  EXPECT_EQ(store_.batches_written_ahead, 1);
  Resume();
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
}

TEST_F(TwoLanesTest, WrittenBatchIsRolledBackIfTheOriginalOfItsCopyIsRejected) {
  Stall();
  AppendNow("a", 0, /*n=*/-1);
  AppendNow("a", 1);
  Resume();
  EXPECT_EQ(store_.rollbacks, 1);
  EXPECT_EQ(counters().records, (Counts{.written = 1, .rejected = 1}));
}

TEST_F(TwoLanesTest, BatchInTheWayGivesWayAndIsNotWrittenAheadAgain) {
  store_.is_in_the_way = true;
  Stall();
  AppendNow("a", 0);
  AppendNow("b", 1);
  RunFor(absl::Milliseconds(250));
  EXPECT_EQ(store_.rollbacks, 1);
  Resume();
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
  EXPECT_EQ(store_.batches_written_ahead, 1);
  EXPECT_EQ(counters().retries, 0);
}

TEST_F(TwoLanesTest, WaitForATurnIsBounded) {
  Stall();
  AppendNow("a", 0);
  AppendNow("b", 1);
  RunFor(absl::Seconds(1));
  EXPECT_EQ(store_.rollbacks, 0);
  RunFor(absl::Seconds(2));
  EXPECT_EQ(store_.rollbacks, 1);
}

TEST_F(TwoLanesTest, DeadlockBetweenLanesIsNoOutage) {
  Stall();
  AppendNow("a", 0);
  AppendNow("b", 1);
  store_.commit_faults = {Contended("deadlock")};
  Resume();
  EXPECT_THAT(store_.ids, UnorderedElementsAre("a", "b"));
  EXPECT_EQ(counters().retries, 0);
}

TEST_F(TwoLanesTest, LaneThatCannotConnectIsLeftOutUntilItCan) {
  worker().second_sink->set_refused(true);
  Stall();
  AppendNow("a", 0);
  AppendNow("b", 1);
  Resume();
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
  EXPECT_EQ(store_.batches_written_ahead, 0);

  worker().second_sink->set_refused(false);
  RunFor(absl::Minutes(2));
  Stall();
  AppendNow("c", 0);
  AppendNow("d", 1);
  Resume();
  EXPECT_THAT(store_.ids, UnorderedElementsAre("a", "b", "c", "d"));
  EXPECT_EQ(store_.batches_written_ahead, 1);
  EXPECT_EQ(counters().retries, 0);
}

TEST_F(TwoLanesTest, CompactionStillComparesATopicsPartitions) {
  config_.compact_by = {Select("value.n")};
  config_.compact_every = config_.batch.linger = absl::Seconds(1);
  Append("new", 0);
  Append("old", 1, absl::Seconds(1));
  RunFor(absl::Seconds(2));
  EXPECT_THAT(store_.ids, ElementsAre("new"));
}

}  // namespace
}  // namespace oncesink
