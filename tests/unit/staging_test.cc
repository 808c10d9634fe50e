// The task loop with a sink whose one commit takes many batches. It is a Delta table in a folder.

#include "absl/strings/substitute.h"
#include "sinks/delta/delta.h"
#include "sinks/delta/table.h"
#include "tests/support/lake_rows.h"
#include "tests/unit/task_fixture.h"

namespace oncesink {
namespace {

constexpr absl::Duration kLinger = absl::Seconds(20);

struct FolderFirst {
  ScratchFolder folder;
};

class DeltaStagingTest : private FolderFirst, public TaskTest {
 protected:
  DeltaStagingTest() {
    const std::string json = absl::Substitute(
        R"({"type": "delta", "path": "$0", "create": true, "columns": {"at": "offset"}})",
        folder.path);
    config_.ledger.name = "orders";
    config_.sink = ParseSinkConfig(delta_sink::Type(), json);
    config_.batch = {.max_records = 2, .max_bytes = 1 << 20, .linger = kLinger};
    table_ = delta_sink::OpenTable(
        ParseAs(json, delta_sink::DeclareConfig, delta_sink::CheckConfig), {.log = Log()});
  }

  void AppendAll(std::string_view ids) {
    for (const char id : ids) Append(std::string(1, id));
  }
  void AppendBad() {
    log_.partitions[0].entries.push_back({"{", absl::ToUnixMillis(clock_.Wall())});
  }

  std::string Stored() { return absl::StrJoin(IdsIn(*table_), ""); }
  int64_t Commits() {
    const auto files = table_->storage().List(folder.path + "/_delta_log", "0").value();
    return std::ranges::count_if(files, [](auto& file) { return file.name.ends_with(".json"); });
  }
  // A link to itself fails every call, and is not taken for a folder that is missing.
  void SetDown(bool is_down) {
    const std::string path = folder.path + "/_delta_log";
    if (is_down) {
      std::filesystem::rename(path, path + ".away");
      std::filesystem::create_symlink(path, path);
    } else {
      std::filesystem::remove(path);
      std::filesystem::rename(path + ".away", path);
    }
  }

  std::unique_ptr<lake::Table> table_;
};

TEST_F(DeltaStagingTest, BatchesCountOnlyOnceTheirOneCommitHasLanded) {
  AppendAll("abacbde");
  RunFor(kLinger - absl::Seconds(1));
  const int64_t before = Commits();
  EXPECT_EQ(Stored(), "");
  EXPECT_EQ(worker().task.status().counters.records, Counts());
  EXPECT_EQ(worker().task.status().lag->records, 7);
  EXPECT_THAT(worker().group.mirrored, testing::Each(NextOffset{0}));

  RunFor(absl::Seconds(2));
  EXPECT_EQ(Stored(), "abcde");
  EXPECT_EQ(Commits(), before + 1);
  EXPECT_EQ(worker().task.status().counters.records, (Counts{.written = 5, .duplicates = 2}));
  EXPECT_THAT(worker().group.mirrored, testing::Contains(NextOffset{7}));
}

TEST_F(DeltaStagingTest, WhatWasOnlyStagedSpendsNoId) {
  AppendAll("abcd");
  RunFor(absl::Seconds(1));
  Crash();
  AppendAll("a");
  RunFor(kLinger + absl::Seconds(1));
  EXPECT_EQ(Stored(), "abcd");
}

TEST_F(DeltaStagingTest, AFailedFlushTakesItsIdsOutOfTheWindow) {
  AppendAll("ab");
  RunFor(kLinger + absl::Seconds(1));
  AppendAll("cdcb");
  RunFor(absl::Seconds(1));
  SetDown(true);
  RunFor(kLinger);
  SetDown(false);
  RunFor(kLinger);
  EXPECT_EQ(Stored(), "abcd");
  EXPECT_EQ(worker().task.status().counters.records, (Counts{.written = 4, .duplicates = 2}));
}

TEST_F(DeltaStagingTest, AStopCommitsAtOnce) {
  AppendAll("abc");
  RunUntilIdle();
  worker().task.Stop();
  RunUntilIdle();
  EXPECT_EQ(Stored(), "abc");
}

TEST_F(DeltaStagingTest, ARebalanceCommitsWhatIsStaged) {
  AppendAll("ab");
  RunUntilIdle();
  worker().group.news.emplace();
  RunUntilIdle();
  EXPECT_EQ(Stored(), "ab");
}

TEST_F(DeltaStagingTest, AHaltCommitsWhatCameBeforeIt) {
  config_.rejects.stop = true;
  AppendAll("abc");
  AppendBad();
  RunUntilIdle();
  EXPECT_EQ(worker().task.status().state, State::kStopped);
  EXPECT_EQ(Stored(), "abc");
}

TEST_F(DeltaStagingTest, ALetterIsCopiedOnlyAfterItsCommit) {
  config_.error_topic = "errors";
  AppendAll("a");
  AppendBad();
  RunFor(kLinger - absl::Seconds(1));
  EXPECT_THAT(error_topic_.offsets, IsEmpty());
  RunFor(absl::Seconds(2));
  EXPECT_THAT(error_topic_.offsets, ElementsAre(1));
}

TEST_F(DeltaStagingTest, ExpiryCostsOneCommitAndAnIdleTableThenGetsNone) {
  for (const char* ids : {"ab", "cd", "ef"}) {
    AppendAll(ids);
    RunFor(absl::Seconds(3));
  }
  RunFor(kLinger);
  const int64_t before = Commits();
  RunFor(kTtl + 30 * kLinger);
  EXPECT_EQ(Commits(), before + 1);
  EXPECT_THAT(worker().sink->ledger().ListChunks({{"orders", 0}}), IsOkAndHolds(IsEmpty()));
}

}  // namespace
}  // namespace oncesink
