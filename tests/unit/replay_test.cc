// Dead letters that are marked to be tried again.

#include "tests/unit/task_fixture.h"

namespace oncesink {
namespace {

class ReplayTest : public TaskTest {
 protected:
  void MakeLetters(const std::vector<std::string>& ids, int partition = 0) {
    for (const std::string& id : ids) Append(id, partition, {}, /*n=*/-1);
    RunFor(absl::Seconds(1));
  }

  void Mend() {
    for (auto& [ref, letter] : ledger().letters) std::erase(*letter.value, '-');
  }
};

TEST_F(ReplayTest, LettersComeInPagesAndBeforeNewRecords) {
  config_.batch.max_records = 2;
  MakeLetters({"a", "b", "c"});
  MakeLetters({"d", "a"}, 1);
  Mend();
  Crash();
  Append("e");
  ASSERT_THAT(MarkLetters(), IsOk());
  RunFor(absl::Seconds(1));
  EXPECT_THAT(store_.ids, ElementsAre("a", "b", "c", "d", "e"));
  EXPECT_THAT(ledger().letters, IsEmpty());
  EXPECT_EQ(worker().task.status().counters.replayed, (Counts{.written = 4, .duplicates = 1}));
  EXPECT_EQ(worker().task.status().counters.records, (Counts{.written = 1}));
}

TEST_F(ReplayTest, LostReplyRepeatsNoLetter) {
  config_.dedup = {};
  MakeLetters({"a", "b"});
  Mend();
  ASSERT_THAT(MarkLetters(), IsOk());
  store_.commit_faults = {Unavailable("down"), ReplyLost("lost")};
  Crash();
  Append("c");
  RunFor(absl::Seconds(20));
  EXPECT_THAT(store_.ids, ElementsAre("a", "b", "c"));
}

TEST_F(ReplayTest, LaterCopyIsRememberedHoweverLongTheMarkWaits) {
  MakeLetters({"a"});
  Append("a");
  RunFor(absl::Seconds(1));
  Mend();
  ASSERT_THAT(MarkLetters(), IsOk());
  Crash();
  clock_.elapsed += 10 * kTtl;
  RunFor(absl::Seconds(5));
  EXPECT_THAT(store_.ids, ElementsAre("a"));
  EXPECT_THAT(ledger().letters, IsEmpty());
}

TEST_F(ReplayTest, LetterThatIsRejectedAgainKeepsItsAgeAndStopsNothing) {
  MakeLetters({"a", "b"});
  const auto before = ledger().letters;
  Crash();
  config_.rejects = {.stop = true, .max_consecutive = 1};
  ASSERT_THAT(MarkLetters(), IsOk());
  Append("c");
  RunFor(absl::Seconds(5));
  EXPECT_EQ(worker().task.status().counters.replayed, (Counts{.rejected = 2}));
  EXPECT_EQ(ledger().letters, before);
  EXPECT_THAT(store_.ids, ElementsAre("c"));
}

TEST_F(ReplayTest, MarkOfPurgedLettersGoesAway) {
  MakeLetters({"a"});
  ASSERT_THAT(MarkLetters(), IsOk());
  ledger().letters.clear();
  Append("b");
  RunFor(absl::Seconds(10));
  EXPECT_THAT(store_.ids, ElementsAre("b"));
  EXPECT_FALSE(ledger().partitions.begin()->second.position.has_replays());
}

}  // namespace
}  // namespace oncesink
