// What the ClickHouse and OpenSearch sinks store, which every later release must read.

#include "sinks/clickhouse/insert_note.h"
#include "sinks/opensearch/note.h"
#include "sinks/opensearch/versions.h"
#include "sinks/planned/step_state.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

using clickhouse_sink::InsertNote;
using clickhouse_sink::Memory;

TEST(StepFormatsTest, TheStateHasTheDocumentedBytes) {
  const std::string packed = "\x02\x01s\x07\x01x\x02no";
  EXPECT_EQ((planned::StepState{"s", 7, "x", "no"}).Pack(), packed);
  EXPECT_EQ(planned::StepState::Of({.sink_state = packed}, "s").value().Pack(), packed);
  EXPECT_EQ(planned::StepState::Of({.sink_state = packed}, "other").value().attempts, 0);
  EXPECT_THAT(planned::StepState::Of({.sink_state = "\x03"}, "s"), FailsWith("later oncesink"));
  EXPECT_THAT(planned::StepState::Of({.sink_state = packed.substr(0, 7)}, "s"),
              FailsWith("damaged"));
}

TEST(StepFormatsTest, TheNoteOfAnInsertHasTheDocumentedBytes) {
  const InsertNote note = {"s", 2, 3, 4, "n", "r", {{"i", 5, 6}}};
  const std::string packed = "\x01\x01s\x02\x03\x08\x01n\x01r\x01\x01i\x0a\x0c";
  EXPECT_EQ(note.token(), "oncesink-s-2");
  EXPECT_EQ(clickhouse_sink::PackNotes({note}), packed);
  EXPECT_EQ(PackNotes(clickhouse_sink::UnpackNotes(packed).value()), packed);
  EXPECT_THAT(clickhouse_sink::UnpackNotes("\x02"), FailsWith("later oncesink"));
  EXPECT_THAT(clickhouse_sink::UnpackNotes(packed.substr(0, 12)), FailsWith("damaged"));
}

TEST(StepFormatsTest, TheNoteOfVersionsHasTheDocumentedBytes) {
  using opensearch_sink::PartitionNote;
  const std::string packed = "\x01\x01t\x06\x08\x01h";
  EXPECT_EQ((PartitionNote{"t", 3, 4, "h"}).Pack(), packed);
  EXPECT_EQ(PartitionNote::Unpack(packed).value().Pack(), packed);
  EXPECT_THAT(PartitionNote::Unpack("\x02"), FailsWith("later oncesink"));
}

TEST(DocumentVersionsTest, RiseWhereTheOffsetsLowBitsStartAgain) {
  using opensearch_sink::TimeAfter;
  using opensearch_sink::VersionAt;
  const int64_t last = VersionAt(1000, Offset{131'071});
  EXPECT_EQ(last, 1000 * (1 << 21) + 16 * 131'071);
  EXPECT_EQ(TimeAfter(last, 1000, Offset{131'072}), 1001);
  EXPECT_EQ(TimeAfter(VersionAt(1000, Offset{5}), 7, Offset{6}), 1000);
  EXPECT_EQ(TimeAfter(last, 2000, Offset{0}), 2000);
}

TEST(DocumentVersionsTest, ATimeComesBackFromItsLowBits) {
  constexpr int64_t kLast = (int64_t{400} << 32) + 5;
  for (const int64_t time : {kLast, kLast - 6, kLast - opensearch_sink::kLongestSpanMs})
    EXPECT_EQ(opensearch_sink::TimeFromLowBits(static_cast<uint32_t>(time), kLast), time);
}

// No test server has replicas, so their rules are checked here.
TEST(InsertMemoryTest, AReplicatedTableForgetsByTimeTooAndNeverProvesThatNothingLanded) {
  clickhouse_sink::Reach reach = {{{.identity = "uuid",
                                    .engine = "ReplicatedMergeTree",
                                    .window = 100,
                                    .window_time = absl::Hours(1),
                                    .part_counter = 20}}};
  const InsertNote note = {.marks = MarksOf(reach)};
  const auto after = [&](absl::Duration time, int64_t parts) {
    reach.all[0].part_counter = 20 + parts;
    return MemoryOf(note, reach, absl::UnixEpoch() + time);
  };
  EXPECT_EQ(after(absl::Minutes(1), 0), Memory::kRemembered);
  EXPECT_EQ(after(absl::Minutes(30), 50), Memory::kRemembered);
  EXPECT_EQ(after(absl::Minutes(31), 0), Memory::kMaybeForgotten);
  EXPECT_EQ(after(absl::Minutes(1), 51), Memory::kMaybeForgotten);
  EXPECT_EQ(after(absl::Minutes(1), -1), Memory::kMaybeForgotten);
  reach.all[0].identity = "made anew";
  EXPECT_EQ(after(absl::Minutes(1), 0), Memory::kMaybeForgotten);
}

}  // namespace
}  // namespace oncesink
