#include "tests/unit/task_fixture.h"

namespace oncesink {
namespace {

class ErrorTopicTest : public TaskTest {
 protected:
  ErrorTopicTest() { config_.error_topic = "errors"; }

  void AppendBad() { Append("bad", 0, {}, -1); }
};

TEST_F(ErrorTopicTest, LetterIsCopiedOnlyOnceItIsCommittedAndNotAgainByASuccessor) {
  store_.commit_faults = {Unavailable("down"), Unavailable("down")};
  Append("a");
  AppendBad();
  RunFor(absl::Seconds(5));
  Crash();
  AppendBad();
  RunFor(absl::Seconds(5));
  EXPECT_THAT(error_topic_.offsets, ElementsAre(1, 2));
}

TEST_F(ErrorTopicTest, SuccessorCopiesWhatIsStillOwed) {
  AppendBad();
  RunFor(absl::Seconds(2));
  error_topic_.is_down = true;
  AppendBad();
  RunFor(absl::Seconds(2));
  EXPECT_EQ(worker().task.status().state, State::kRetrying);
  Crash();
  error_topic_.is_down = false;
  RunUntilIdle();
  EXPECT_THAT(error_topic_.offsets, ElementsAre(0, 1));
}

TEST_F(ErrorTopicTest, LostReplyLosesNoCopy) {
  store_.commit_faults = {ReplyLost("lost")};
  AppendBad();
  RunFor(absl::Seconds(2));
  EXPECT_THAT(error_topic_.offsets, ElementsAre(0));
}

TEST_F(ErrorTopicTest, LettersFromBeforeItWasSetAreCopied) {
  config_.error_topic.clear();
  AppendBad();
  RunUntilIdle();
  Crash();
  config_.error_topic = "errors";
  RunUntilIdle();
  EXPECT_THAT(error_topic_.offsets, ElementsAre(0));
}

}  // namespace
}  // namespace oncesink
