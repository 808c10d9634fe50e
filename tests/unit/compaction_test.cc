#include "tests/unit/task_fixture.h"

namespace oncesink {
namespace {

constexpr absl::Duration kEvery = absl::Seconds(10);

// Records that share their "n" replace each other.
class CompactionTest : public TaskTest {
 protected:
  CompactionTest() {
    config_.compact_every = config_.batch.linger = kEvery;
    config_.compact_by = {Select("value.n")};
  }
};

TEST_F(CompactionTest, TimerReleasesTheNewestWithNoFurtherInput) {
  Append("old", 0, {}, 1);
  Append("other", 0, {}, 2);
  Append("new", 0, {}, 1);
  RunFor(kEvery - absl::Seconds(1));
  EXPECT_THAT(store_.ids, IsEmpty());
  RunFor(absl::Seconds(1));
  EXPECT_THAT(store_.ids, ElementsAre("other", "new"));
  EXPECT_EQ(worker().task.status().counters.records, (Counts{.written = 2, .filtered = 1}));
}

TEST_F(CompactionTest, ReplacedRecordSpendsItsIdAndADuplicateReplacesNothing) {
  Append("old");
  Append("new");
  Append("old");
  RunFor(kEvery);
  Append("old");
  RunFor(kEvery);
  EXPECT_THAT(store_.ids, ElementsAre("new"));
  EXPECT_EQ(worker().task.status().counters.records,
            (Counts{.written = 1, .duplicates = 2, .filtered = 1}));
}

TEST_F(CompactionTest, OffsetDecidesInAPartitionAndTimeAcrossThem) {
  Append("first", 0, absl::Seconds(1));
  Append("last", 0, absl::Seconds(3));
  Append("elsewhere and older", 1, absl::Seconds(2));
  RunFor(kEvery);
  EXPECT_THAT(store_.ids, ElementsAre("last"));
}

TEST_F(CompactionTest, ReleaseInSeveralCommitsEndsWithTheNewest) {
  config_.batch.max_records = 3;
  store_.commit_faults = {Unavailable("so that the batch is halved")};
  Append("newer", 0);
  Append("older", 1, absl::Seconds(5));
  RunFor(2 * kEvery);
  EXPECT_THAT(store_.ids, ElementsAre("older", "newer"));
}

TEST_F(CompactionTest, ReleaseWithNothingToCompareByIsOneCommit) {
  config_.compact_by.clear();
  config_.batch.max_records = 10'000;
  for (int id = 0; id < 2000; ++id) Append(absl::StrCat(id));
  RunFor(kEvery);
  EXPECT_EQ(store_.ids.size(), 2000);
  EXPECT_EQ(store_.batches_encoded, 1);
}

TEST_F(CompactionTest, ReplacedRecordEndsARunOfRejects) {
  config_.rejects.max_consecutive = 2;
  for (const char* id : {"", "a", "", "b", "", "c"}) Append(id);
  RunFor(kEvery);
  EXPECT_EQ(worker().task.status().counters.records,
            (Counts{.written = 1, .filtered = 2, .rejected = 3}));
}

TEST_F(CompactionTest, RecordsWithNothingToCompareAllPass) {
  config_.compact_by = {Select("value.absent")};
  Append("a");
  Append("b");
  RunFor(kEvery);
  EXPECT_THAT(store_.ids, ElementsAre("a", "b"));
}

TEST_F(CompactionTest, CrashReplaysWhatWasHeld) {
  Append("old");
  RunFor(kEvery / 2);
  Crash();
  Append("new");
  RunFor(kEvery);
  EXPECT_THAT(store_.ids, ElementsAre("new"));
}

TEST_F(CompactionTest, LostReplyReleasesNothingTwice) {
  store_.commit_faults = {ReplyLost("lost")};
  Append("old");
  Append("new");
  RunFor(3 * kEvery);
  EXPECT_THAT(store_.ids, ElementsAre("new"));
}

TEST_F(CompactionTest, FullMemoryReleasesEarly) {
  config_.batch.max_bytes = 1;
  Append("a");
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a"));
}

TEST_F(CompactionTest, StoppingAndDrainingRelease) {
  Append("a");
  RunUntilIdle();
  worker().task.Stop();
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a"));

  Crash();
  Append("b");
  Append("c");
  worker().task.Drain();
  RunUntilIdle();
  EXPECT_THAT(store_.ids, ElementsAre("a", "c"));
}

}  // namespace
}  // namespace oncesink
