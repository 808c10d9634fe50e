#include "sinks/verdicts.h"

#include "dedup/window.h"
#include "idempotency/message_id.h"
#include "sinks/ledger_update.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

class VerdictsTest : public testing::Test {
 protected:
  // Each letter is the ID of one record.
  const Batch& BatchOf(std::string_view ids) {
    for (const char id : ids) {
      Arrival& arrival = arrivals_.emplace_back(records_.Make("{}", std::string(1, id)));
      arrival.record.offset = Offset{std::ssize(arrivals_) - 1};
      arrival.id = MessageId({Select("key")}).Of(arrival.record).value();
    }
    return batch_.emplace(Batch{lease_, clock_, arrivals_, skips_, windows_});
  }

  // Each letter is the first of a verdict that the commit covers.
  static std::string Letters(const Verdicts& verdicts) {
    std::string letters;
    for (size_t i = 0; i < verdicts.size(); ++i) letters += "wdfr"[std::to_underlying(verdicts[i])];
    return letters;
  }

  const Lease lease_ = {"token", {{{"orders", 0}}}};
  const std::vector<Skip> skips_ = {{0, NextOffset{100}}};
  SystemClock clock_;
  Window window_;
  const std::vector<const Window*> windows_ = {&window_};
  Records records_;
  std::vector<Arrival> arrivals_;
  std::optional<Batch> batch_;
};

TEST_F(VerdictsTest, RejectMakesTheNextCopyAWriteAndLeavesTheJudgesAlone) {
  const Batch& batch = BatchOf("abaa");
  const Verdicts judged = Judge(batch, {.ttl = absl::Hours(1)});
  Verdicts revised = judged;
  revised.Reject(0, "refused");
  EXPECT_EQ(Letters(judged), "wwdd");
  EXPECT_EQ(Letters(revised), "rwwd");

  const LedgerUpdate update = UpdateFor(batch, revised);
  EXPECT_EQ(update.letters.at(0).reason, "refused");
  EXPECT_THAT(Unpack(update.new_chunks.at(0)).value(),
              UnorderedElementsAre(testing::Field(&Delivery::offset, Offset{1}),
                                   testing::Field(&Delivery::offset, Offset{2})));
  EXPECT_EQ(update.moves.at(0).to.next, NextOffset{100});
}

TEST_F(VerdictsTest, EndingEarlyLeavesTheHaltAndTheSkipsToALaterCommit) {
  const Batch& batch = BatchOf("abc");
  Verdicts verdicts = Judge(batch, {.ttl = absl::Hours(1), .policy = {{.stop = true}}});
  verdicts.Reject(2, "refused");
  EXPECT_THAT(verdicts.halt(), FailsWith("refused"));
  verdicts.EndBefore(1);
  EXPECT_THAT(verdicts.halt(), IsOk());
  EXPECT_EQ(UpdateFor(batch, verdicts).moves.at(0).to.next, NextOffset{1});
}

TEST_F(VerdictsTest, RejectsOfEncodingAndOfTheStoreMakeOneRun) {
  Verdicts verdicts = Judge(BatchOf("abcde"), {.policy = {{.max_consecutive = 3}}});
  verdicts.Reject(1, "cannot be encoded");
  verdicts.Reject(3, "cannot be encoded");
  EXPECT_THAT(verdicts.halt(), IsOk());
  verdicts.Reject(2, "refused");
  EXPECT_THAT(verdicts.halt(), FailsWith("3 records in a row"));
  EXPECT_EQ(Letters(verdicts), "w");
}

}  // namespace
}  // namespace oncesink
