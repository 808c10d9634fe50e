// The simulation is only as good as its auditor and its sink.

#include "tests/simulation/audit.h"

#include "tests/simulation/database.h"
#include "tests/simulation/world.h"
#include "tests/support/sink_contract.h"

namespace oncesink {
namespace {

using audit::Fault;
using Kind = audit::Sent::Kind;

class AuditTest : public testing::Test {
 protected:
  // A sound run: a, its copy, b, an aborted c, a refused d, and a again after the TTL.
  AuditTest() {
    const absl::Duration late = absl::Seconds(10);
    evidence_ = {.sent = {{{0, 0}, {"a"}},
                          {{0, 1}, {"a"}},
                          {{0, 2}, {"b"}},
                          {{0, 3}, {"c", Kind::kAborted}},
                          {{0, 4}, {"d", Kind::kRefusable}},
                          {{0, 5}, {"a", Kind::kGood, late, late}}},
                 .effects = {{{0, 0}}, {{0, 2}}, {{0, 5}, late}},
                 .letters = {{0, 4}},
                 .partitions = {{0, {6, 6, {.written = 3, .duplicates = 1, .rejected = 1}}}}};
  }

  // With counts that agree, so that only the one fault shows.
  void SetEffects(const std::vector<int64_t>& offsets) {
    evidence_.effects.clear();
    for (const int64_t offset : offsets) evidence_.effects.push_back({{0, offset}});
    evidence_.partitions[0].counts = {
        .written = std::ssize(offsets), .duplicates = 4 - std::ssize(offsets), .rejected = 1};
  }

  std::vector<Fault> Faults() const {
    std::vector<Fault> faults;
    for (const audit::Finding& finding : audit::Audit({absl::Seconds(10)}, evidence_))
      faults.push_back(finding.fault);
    return faults;
  }

  audit::Evidence evidence_;
};

TEST_F(AuditTest, AcceptsASoundRun) { EXPECT_THAT(Faults(), IsEmpty()); }

TEST_F(AuditTest, NoticesALostRecord) {
  SetEffects({0, 5});
  EXPECT_THAT(Faults(), ElementsAre(Fault::kLost));
}

TEST_F(AuditTest, NoticesACopyOrARepeat) {
  SetEffects({0, 1, 2, 5});
  EXPECT_THAT(Faults(), ElementsAre(Fault::kDoubled));
  SetEffects({0, 2, 2, 5});
  EXPECT_THAT(Faults(), ElementsAre(Fault::kDoubled));
}

TEST_F(AuditTest, NoticesADropPastTheTtlAndAGoodRecordAmongTheLetters) {
  SetEffects({0, 2});
  EXPECT_THAT(Faults(), ElementsAre(Fault::kWronglyDropped));
  SetEffects({0, 2, 5});
  evidence_.sent[{0, 4}].kind = Kind::kGood;
  EXPECT_THAT(Faults(), ElementsAre(Fault::kWronglyDropped));
}

TEST_F(AuditTest, NoticesACopyInAnotherTopicOfTheScope) {
  const absl::Duration later = absl::Seconds(60);
  evidence_.sent[{1, 0}] = {"b"};
  evidence_.effects.push_back({{1, 0}, later});
  evidence_.partitions[1] = {1, 1, {.written = 1}};
  EXPECT_THAT(Faults(), ElementsAre(Fault::kDoubled));
  evidence_.partitions[1].joined_at = later;
  EXPECT_THAT(Faults(), IsEmpty());
  evidence_.effects.back().at = absl::Seconds(5);
  EXPECT_THAT(Faults(), ElementsAre(Fault::kDoubled));
  evidence_.partitions[1].scope = 1;
  EXPECT_THAT(Faults(), IsEmpty());
}

TEST_F(AuditTest, NoticesADropBeforeTheDelivery) {
  SetEffects({1, 2, 5});
  EXPECT_THAT(Faults(), ElementsAre(Fault::kWronglyDropped));
}

TEST_F(AuditTest, NoticesAnAbortedRecord) {
  SetEffects({0, 2, 3, 5});
  EXPECT_THAT(Faults(), ElementsAre(Fault::kAbortedVisible));
}

TEST_F(AuditTest, NoticesAnotherOrder) {
  SetEffects({2, 0, 5});
  EXPECT_THAT(Faults(), ElementsAre(Fault::kReordered));
}

TEST_F(AuditTest, NoticesDataAheadOfThePosition) {
  evidence_.has_healed = false;
  evidence_.partitions[0].position = 5;
  EXPECT_THAT(Faults(), testing::Contains(Fault::kPositionDisagrees));
}

TEST_F(AuditTest, NoticesWrongCounts) {
  ++evidence_.partitions[0].counts.filtered;
  EXPECT_THAT(Faults(), ElementsAre(Fault::kCountsDisagree));
}

TEST_F(AuditTest, NoticesAStaleOwner) {
  evidence_.stale_commits = {0};
  EXPECT_THAT(Faults(), ElementsAre(Fault::kStaleCommit));
}

TEST_F(AuditTest, NoticesAStandstillOnlyAfterHealing) {
  evidence_.partitions[0].log_end = 7;
  EXPECT_THAT(Faults(), ElementsAre(Fault::kNoProgress));
  evidence_.has_healed = false;
  EXPECT_THAT(Faults(), IsEmpty());
}

TEST(SimulationTest, ASeedTellsTheSameStoryTwice) {
  ConfigureLogs(LogFormat::kText, LogLevel::kError);
  const auto story = [](uint64_t seed) {
    testing::internal::CaptureStderr();
    simulation::Simulate(seed, /*narrates=*/true);
    return testing::internal::GetCapturedStderr();
  };
  for (uint64_t seed = 1; seed <= 20; ++seed) EXPECT_TRUE(story(seed) == story(seed)) << seed;
  EXPECT_FALSE(story(1) == story(2));
}

// In each, a worker freezes while it reads marked letters, and its successor replays them.
TEST(SimulationTest, AZombieIsFencedThoughTheLettersOfItsPlanAreGone) {
  ConfigureLogs(LogFormat::kText, LogLevel::kError);
  for (const uint64_t seed : {79015, 120075, 123026, 137508, 542038})
    EXPECT_THAT(simulation::Simulate(seed, /*narrates=*/false), IsEmpty()) << seed;
}

class SimulatedRig final : public SinkRig {
 public:
  SimulatedRig() { fate_.is_hostile = false; }

  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    return database_.SinkFor(process_).make({{ledger_name}, Log()});
  }
  std::vector<std::string> Stored() override { return database_.contents.ids; }
  std::string RefusedNumber() const override { return "-1"; }

 private:
  simulation::Fate fate_{0, /*narrates=*/false};
  simulation::Process process_{fate_, "test"};
  simulation::Database database_{fate_};
};

INSTANTIATE_TEST_SUITE_P(Simulated, SinkContract,
                         testing::Values([] { return std::make_unique<SimulatedRig>(); }));

}  // namespace
}  // namespace oncesink
