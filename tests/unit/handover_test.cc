// A scope's way from one task to another.

#include "tests/unit/task_fixture.h"

namespace oncesink {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

class HandoverTest : public TaskTest {
 protected:
  // With batches this large, each load brings one chunk.
  HandoverTest() { config_.batch.max_records = 1'000'000; }

  void Deliver(const std::string& id, int partition = 0) {
    Append(id, partition);
    RunUntilIdle();
  }

  std::string OwnerOf(int partition) {
    return MemorySink(store_, "orders").ledger().Read().value()->Find({"orders", partition})->owner;
  }

  static void StepUntilLoading(Worker& joiner) {
    while (joiner.task.status().window.chunks_loaded == 0) {
      ASSERT_TRUE(joiner.task.Step() || joiner.sink_executor.RunWaiting() ||
                  joiner.cluster_executor.RunWaiting());
    }
  }
};

TEST_F(HandoverTest, OldOwnerGoesOnUntilTheNewOneHasTheIds) {
  for (const char* id : {"a", "b", "c"}) Deliver(id);
  Worker joiner(*this, "joiner");
  worker().group.news = {{"orders", 1}};
  StepUntilLoading(joiner);
  Deliver("d");
  EXPECT_EQ(joiner.task.status().state, State::kLoading);
  EXPECT_EQ(OwnerOf(0), "worker-1");
  EXPECT_THAT(store_.ids, ElementsAre("a", "b", "c", "d"));

  Settle(joiner);
  EXPECT_EQ(OwnerOf(0), "joiner");
  for (const char* id : {"a", "d", "e"}) Deliver(id);
  Settle(joiner);
  EXPECT_THAT(store_.ids, ElementsAre("a", "b", "c", "d", "e"));
  const TaskStatus old = worker().task.status();
  EXPECT_EQ(old.state, State::kStandby);
  EXPECT_EQ(old.counters.fences, 0);
  EXPECT_EQ(worker().group.joins, 1);
}

TEST_F(HandoverTest, PartitionsGoOneByOneAsTheirNewOwnersAreReady) {
  config_.dedup.scope = ScopeKind::kPartition;
  log_.partitions.resize(3);
  worker().group.next_assignment = {{"orders", 0}, {"orders", 1}, {"orders", 2}};
  for (int partition = 0; partition < 3; ++partition) Deliver(absl::StrCat(partition), partition);
  worker().group.news = {{"orders", 2}};
  RunUntilIdle();
  Worker quick(*this, "quick");
  Settle(quick);
  RunFor(absl::Seconds(3));
  Deliver("late", 1);
  EXPECT_THAT((std::vector{OwnerOf(0), OwnerOf(1), OwnerOf(2)}),
              ElementsAre("quick", "worker-1", "worker-1"));

  Worker slow(*this, "slow");
  slow.group.next_assignment = {{"orders", 1}};
  Append("late", 1);
  Settle(slow);
  RunFor(absl::Seconds(3));
  Deliver("kept", 2);
  EXPECT_THAT((std::vector{OwnerOf(0), OwnerOf(1), OwnerOf(2)}),
              ElementsAre("quick", "slow", "worker-1"));
  EXPECT_THAT(store_.ids, UnorderedElementsAre("0", "1", "2", "late", "kept"));
  EXPECT_EQ(worker().task.status().window.ids, 2);
}

TEST_F(HandoverTest, OutageDuringAHandoverTakesNothingBack) {
  Deliver("a");
  worker().group.news = {{"orders", 1}};
  store_.write_fault = [] { return Unavailable("down"); };
  Deliver("b");
  store_.write_fault = [] { return absl::OkStatus(); };
  Worker joiner(*this, "joiner");
  Settle(joiner);
  RunFor(absl::Seconds(30));
  EXPECT_EQ(OwnerOf(0), "joiner");
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
  EXPECT_EQ(worker().task.status().state, State::kStandby);
}

TEST_F(HandoverTest, ScopeThatComesBackIsNotLoadedAgain) {
  Deliver("a");
  for (const int anchor : {1, 0}) {
    worker().group.news = {{"orders", anchor}};
    RunFor(absl::Seconds(100 * anchor));
    Deliver(absl::StrCat(anchor));
  }
  EXPECT_THAT(store_.ids, ElementsAre("a", "1", "0"));
  EXPECT_EQ(store_.chunks_loaded, 0);
}

TEST_F(HandoverTest, LosingAScopeThatTheGroupHasLeftIsAFence) {
  config_.dedup.scope = ScopeKind::kPartition;
  worker().group.next_assignment = {{"orders", 0}, {"orders", 1}};
  Deliver("a");
  worker().group.news = {{"orders", 0}};
  RunUntilIdle();
  Worker intruder(*this, "intruder");
  Settle(intruder);
  Deliver("b");
  EXPECT_EQ(worker().task.status().counters.fences, 1);
  EXPECT_EQ(worker().group.joins, 2);
}

TEST_F(HandoverTest, IdsThatHadExpiredComeBackWithTheLedgerInAnotherTaskToo) {
  config_.tasks = 2;
  Deliver("a");
  RunFor(kTtl / 2);
  Deliver("b");
  const MemoryStore::Book before = ledger();
  Deliver("a", 1);
  log_.partitions[1].entries.back().timestamp_ms = log_.partitions[0].entries[0].timestamp_ms;
  RunFor(kTtl * 3 / 4);
  ASSERT_EQ(ledger().chunks.size(), 1U);

  worker().group.next_assignment.clear();
  ledger() = before;
  RunFor(absl::Seconds(3));
  Worker sibling(*this, "sibling", &worker().spare);
  RunFor(absl::Seconds(1), sibling);
  EXPECT_EQ(sibling.task.status().counters.records.duplicates, 1);
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
}

TEST_F(HandoverTest, AnyTaskOfAStandbyFindsTheIdsThatTheFirstHasLoaded) {
  config_.tasks = 2;
  Worker first(*this, "first");
  first.group.next_assignment.clear();
  Worker second(*this, "second", &first.spare);
  second.group.next_assignment.clear();
  for (const char* id : {"a", "b"}) Deliver(id);
  for (Worker* task : {&first, &second}) RunFor(absl::Seconds(3), *task);
  EXPECT_EQ(first.task.status().window.ids, 2);
  EXPECT_EQ(store_.chunks_loaded, 2);

  Crash();
  Append("a");
  second.group.news = {{"orders", 0}};
  Settle(second);
  RunFor(absl::Seconds(10), first);
  EXPECT_EQ(second.task.status().counters.records.duplicates, 1);
  EXPECT_EQ(store_.chunks_loaded, 2);
  EXPECT_EQ(first.task.status().window.ids, 0);
}

}  // namespace
}  // namespace oncesink
