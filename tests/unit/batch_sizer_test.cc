#include "connector/task/batch_sizer.h"

#include <functional>

#include "tests/support/testing.h"

namespace oncesink {
namespace {

// Gives the seconds that a commit of so many records takes.
using SinkModel = std::function<double(double records)>;

struct Totals {
  double records = 0;
  double seconds = 0;
  double longest = 0;

  double rate() const { return records / seconds; }
};

Totals CommitBacklog(BatchSizer& sizer, const SinkModel& sink, int commits) {
  Totals totals;
  for (int i = 0; i < commits; ++i) {
    const auto records = static_cast<double>(sizer.limit());
    const double seconds = sink(records);
    sizer.OnCommit(sizer.limit(), absl::Seconds(seconds));
    totals = {totals.records + records, totals.seconds + seconds,
              std::max(totals.longest, seconds)};
  }
  return totals;
}

double FastTable(double records) { return 0.003 + records * 3e-6; }
double SlowTrigger(double records) { return 0.003 + records * 1e-3; }
double HotKey(double records) { return 0.003 + records * 2e-5 + records * records * 1e-8; }

class BatchSizerTest : public testing::Test {
 protected:
  BatchSizer sizer_{20'000, BatchSizer::Mode::kByTime};
};

TEST_F(BatchSizerTest, FastSinkSoonGetsTheLargestBatch) {
  CommitBacklog(sizer_, FastTable, 6);
  EXPECT_GT(CommitBacklog(sizer_, FastTable, 200).records, 0.97 * 200 * 20'000);
}

TEST_F(BatchSizerTest, SlowSinkNeverTakesOverASecond) {
  const Totals totals = CommitBacklog(sizer_, SlowTrigger, 200);
  EXPECT_LT(totals.longest, 1);
  EXPECT_GT(totals.rate(), 980);
}

TEST_F(BatchSizerTest, HotKeyGetsNearlyItsBestSize) {
  const double best = 550 / HotKey(550);
  EXPECT_GT(CommitBacklog(sizer_, HotKey, 200).rate(), 0.85 * best);
}

TEST_F(BatchSizerTest, SlowDiskAtTheStartDoesNotLeadToAHugeBatchOfOneKey) {
  CommitBacklog(sizer_, [](double records) { return 0.1 + HotKey(records); }, 2);
  EXPECT_LT(CommitBacklog(sizer_, HotKey, 50).longest, 1);
}

TEST_F(BatchSizerTest, BatchThatRunsALittleOverCountsAsItsOwnSize) {
  BatchSizer exact(20'000, BatchSizer::Mode::kByTime);
  for (int i = 0; i < 100; ++i) {
    const size_t limit = exact.limit();
    const auto records = static_cast<double>(limit);
    const double seconds_per_record = HotKey(records) / records;
    const size_t more = limit + limit / 40;
    exact.OnCommit(limit, absl::Seconds(seconds_per_record * records));
    sizer_.OnCommit(more, absl::Seconds(seconds_per_record * static_cast<double>(more)));
    ASSERT_EQ(sizer_.limit(), exact.limit()) << "after commit " << i;
  }
}

TEST_F(BatchSizerTest, FollowsTheLoadBothWays) {
  CommitBacklog(sizer_, FastTable, 20);
  CommitBacklog(sizer_, SlowTrigger, 4);
  EXPECT_LT(CommitBacklog(sizer_, SlowTrigger, 200).longest, 1);
  CommitBacklog(sizer_, FastTable, 60);
  EXPECT_GE(sizer_.limit(), 10'000);
}

TEST_F(BatchSizerTest, CommitThatIsSlowWhateverItHoldsStaysLarge) {
  for (const double overhead : {1.5, 10.0}) {
    BatchSizer sizer(20'000, BatchSizer::Mode::kByTime);
    const auto sink = [&](double records) { return overhead + records * 3e-6; };
    CommitBacklog(sizer, sink, 30);
    EXPECT_GT(CommitBacklog(sizer, sink, 200).records, 0.8 * 200 * 20'000) << overhead;
  }
}

TEST_F(BatchSizerTest, GrowsAgainFromOneRecordHoweverSlowACommitIs) {
  for (const double overhead : {0.003, 0.6, 1.5, 10.0}) {
    sizer_.OnFailure(Unavailable("down"), 1);
    const auto sink = [&](double records) { return overhead + records * 3e-6; };
    CommitBacklog(sizer_, sink, 20);
    EXPECT_GT(CommitBacklog(sizer_, sink, 200).records, 0.8 * 200 * 20'000) << overhead;
  }
}

TEST_F(BatchSizerTest, RecordsOfSeveralSecondsGoOneByOne) {
  const auto sink = [](double records) { return 3 * records; };
  CommitBacklog(sizer_, sink, 10);
  EXPECT_LT(CommitBacklog(sizer_, sink, 200).records, 1.1 * 200);
}

TEST_F(BatchSizerTest, LightTrafficLeavesTheLimitAlone) {
  CommitBacklog(sizer_, FastTable, 10);
  const size_t limit = sizer_.limit();
  for (int i = 0; i < 200; ++i) sizer_.OnCommit(10, absl::Milliseconds(3));
  EXPECT_EQ(sizer_.limit(), limit);
}

TEST_F(BatchSizerTest, EachFailureHalvesTheBatchDownToOneRecord) {
  sizer_.OnFailure(Unavailable("timeout"), 78);
  EXPECT_EQ(sizer_.limit(), 39);
  for (int i = 0; i < 10; ++i) sizer_.OnFailure(Unavailable("timeout"), sizer_.limit());
  EXPECT_EQ(sizer_.limit(), 1);
}

}  // namespace
}  // namespace oncesink
