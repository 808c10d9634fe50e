#include <rocksdb/merge_operator.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "base/hash.h"
#include "dedup/disk_format.h"
#include "dedup/scope.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

namespace fs = std::filesystem;

Fingerprint Id(int64_t number) {
  const std::array<char, 16> hash = StableHash(absl::StrCat(number));
  return Fingerprint::From({hash.data(), hash.size()});
}

std::vector<Delivery> Deliveries(int64_t first, int64_t count, int64_t time_ms = 0) {
  std::vector<Delivery> deliveries;
  for (int64_t id = first; id < first + count; ++id) deliveries.push_back({Id(id), time_ms});
  return deliveries;
}

TEST(WindowTest, ExpiringAnOldDeliveryKeepsTheNewOne) {
  for (const bool newest_first : {false, true}) {
    Window window;
    for (const int64_t time : {newest_first ? 9000 : 1000, newest_first ? 1000 : 9000})
      window.Add({{Id(1), time}}, time);
    window.ExpireThrough(8999);
    window.Sweep();
    EXPECT_EQ(window.DeliveredAt(Id(1)), 9000);
  }
}

TEST(WindowTest, AMillionIdsExpireAtOnceAndAreSweptInPieces) {
  Window window;
  window.Add(Deliveries(0, 1'000'000), 1000);
  const size_t full = window.bytes();
  window.ExpireThrough(1000);
  EXPECT_EQ(window.DeliveredAt(Id(5)), std::nullopt);

  EXPECT_TRUE(window.Sweep());
  EXPECT_GT(window.bytes(), full * 3 / 4);
  while (window.Sweep()) {
  }
  EXPECT_EQ(window.bytes(), 0U);
}

TEST(WindowTest, TakesFortyBytesAnIdAtMostWhileItGrowsAndWhileItExpires) {
  constexpr int64_t kPerSecond = 2000;
  constexpr int64_t kTtlSeconds = 100;
  Window window;
  for (int64_t second = 1; second < 3 * kTtlSeconds; ++second) {
    window.Add(Deliveries(second * kPerSecond, kPerSecond), second * 1000);
    window.ExpireThrough((second - kTtlSeconds) * 1000);
    while (window.Sweep()) {
    }
    if (second > 10) ASSERT_LE(window.bytes(), 40 * kPerSecond * std::min(second, kTtlSeconds));
  }
}

std::string Packed(int64_t time_ms, uint32_t committed_s) {
  std::string value;
  disk_format::AppendEntry({time_ms, committed_s, Id(1)}, value);
  return value;
}

std::string Merged(std::string_view older, std::string_view newer, uint32_t expired_through_s) {
  const std::atomic<uint32_t> expired = expired_through_s;
  std::string value;
  EXPECT_TRUE(disk_format::Options(nullptr, expired)
                  .merge_operator->PartialMerge(Id(1).view(), older, newer, &value, nullptr));
  return value;
}

// RocksDB may merge as soon as it opens or takes a file, before it is told what has expired.
TEST(DiskFormatTest, MergeThatKnowsOfNoExpiryLetsNoExpiredDeliveryCount) {
  const std::string value = Merged(Packed(90'000, 10), Packed(40'000, 30), 0);
  for (const auto& [expired_ms, time_ms] : {std::pair(9000, 90'000), std::pair(10'000, 40'000)}) {
    Window window;
    window.ExpireThrough(expired_ms);
    for (const Window::Entry& entry : disk_format::UnpackEntries(Id(1).view(), value))
      window.Add(entry);
    EXPECT_EQ(window.DeliveredAt(Id(1)), time_ms);
  }
}

TEST(DiskFormatTest, MergeDropsWhatCanNeverCount) {
  const std::string last = Packed(40'000, 30);
  EXPECT_EQ(Merged(last, last, 0), last);
  EXPECT_EQ(Merged(Packed(20'000, 10), last, 0), last);
  EXPECT_EQ(Merged(last, Packed(20'000, 10), 0), last);
  EXPECT_EQ(Merged(Packed(90'000, 10), last, 10), last);
}

// A scope beside a list of chunks that stands for the ledger.
class ScopeTest : public testing::Test {
 protected:
  static constexpr absl::Duration kTtl = absl::Seconds(20);

  ScopeTest() {
    ConfigureLogs(LogFormat::kText, LogLevel::kError);
    Restart();
  }
  ~ScopeTest() override {
    scope_.reset();
    fs::remove_all(folder_);
  }

  void Restart() { scope_ = std::make_unique<Scope>("orders", kTtl, space_, Log()); }

  const Chunk& Store(int64_t committed_ms, absl::Span<const Delivery> deliveries) {
    return ledger_.emplace_back(ChunkRef{ChunkId{++last_id_}, {}, committed_ms}, Pack(deliveries));
  }
  void Commit(int64_t committed_ms, absl::Span<const Delivery> deliveries) {
    scope_->AddCommitted(Store(committed_ms, deliveries));
    ASSERT_THAT(scope_->MakeRoom(), IsOk());
  }

  // As a claim does. Returns how many chunks it loaded.
  absl::StatusOr<size_t> TryToLoad() {
    std::vector<ChunkRef> stored;
    stored.reserve(ledger_.size());
    for (const Chunk& chunk : ledger_) stored.push_back(chunk.ref);
    ASSIGN_OR_RETURN(const std::vector<ChunkRef> lacking, scope_->Reconcile(stored));
    for (const ChunkRef& chunk : lacking)
      RETURN_IF_ERROR(scope_->AddLoaded(*std::ranges::find(ledger_, chunk, &Chunk::ref)));
    for (bool is_loaded = false; !is_loaded;) {
      ASSIGN_OR_RETURN(is_loaded, scope_->FinishLoad());
    }
    RETURN_IF_ERROR(scope_->MakeRoom().status());
    if (scope_->Settle() == 0) return lacking.size();
    scope_->StartOver();
    return TryToLoad();
  }
  size_t Load() { return TryToLoad().value(); }

  absl::StatusOr<std::optional<int64_t>> DeliveredAt(int64_t number) {
    Fingerprint id = Id(number);
    if (scope_->is_partly_on_disk()) RETURN_IF_ERROR(scope_->Recall({&id, 1}));
    return scope_->window().DeliveredAt(id);
  }
  bool Knows(int64_t number) { return DeliveredAt(number).value().has_value(); }

  void CatchUpTo(int64_t time_ms) {
    scope_->Observe({absl::FromUnixMillis(time_ms)}, {});
    LedgerUpdate update;
    scope_->Tidy(update, [this] { return ChunkId{++last_id_}; });
    ledger_.append_range(update.new_chunks);
    std::erase_if(ledger_, [&](const Chunk& chunk) {
      return std::ranges::contains(update.dropped_chunks, chunk.ref);
    });
  }

  // Each chunk is more than the memory holds. The last may not have reached the disk.
  void SpillTenChunks() {
    Load();
    for (int64_t i = 0; i < 10; ++i) Commit(1000 * (i + 1), Deliveries(i * 1000, 1000));
    ASSERT_TRUE(scope_->is_partly_on_disk());
    scope_.reset();
  }

  const fs::path folder_ = absl::StrCat(testing::TempDir(), "oncesink-window-", getpid());
  WindowSpace space_{{.max_memory = 30'000, .dir = folder_}, "ledger"};
  std::vector<Chunk> ledger_;
  std::unique_ptr<Scope> scope_;
  int64_t last_id_ = 0;
};

TEST_F(ScopeTest, ChunkThatTheLedgerHasLostIsForgotten) {
  Commit(1000, Deliveries(1, 1));
  Commit(2000, Deliveries(2, 1));
  Store(3000, Deliveries(3, 1));
  EXPECT_EQ(Load(), 1U);
  ledger_.erase(ledger_.begin() + 1);
  EXPECT_EQ(Load(), 2U);
  EXPECT_TRUE(Knows(1) && !Knows(2) && Knows(3));
}

TEST_F(ScopeTest, ExpiryByAnotherOwnerCostsNoLoadUnlessItIsUndone) {
  Commit(1000, Deliveries(1, 1));
  Commit(2000, Deliveries(2, 1));
  const std::vector<Chunk> before = ledger_;
  ledger_.erase(ledger_.begin());
  EXPECT_EQ(Load(), 0U);
  EXPECT_TRUE(!Knows(1) && Knows(2));
  ledger_ = before;
  EXPECT_EQ(Load(), 2U);
  EXPECT_TRUE(Knows(1));
}

TEST_F(ScopeTest, MergeByAnotherOwnerIsToldFromADeliveryOfOnlySomeAgain) {
  Commit(1000, Deliveries(0, 1));
  Commit(2000, Deliveries(1, 2));
  ledger_.pop_back();
  Store(3000, Deliveries(1, 3));
  EXPECT_EQ(Load(), 1U);
  ledger_.pop_back();
  Store(4000, Deliveries(1, 2));
  EXPECT_EQ(Load(), 2U);
  EXPECT_TRUE(Knows(2) && !Knows(3));
}

TEST_F(ScopeTest, DiskGivesTheAnswersOfMemoryThroughExpiryAndRestarts) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random()) % bound; };
  Window memory;
  Load();
  int on_disk = 0;
  for (int64_t now_ms = 1000; now_ms < 90'000; now_ms += 1000) {
    std::vector<Delivery> fresh;
    for (int i = 0; i < 400; ++i) {
      const int64_t id = below(12'000);
      ASSERT_THAT(DeliveredAt(id), IsOkAndHolds(memory.DeliveredAt(Id(id)))) << now_ms;
      // Producers' clocks are off, so an ID's later delivery may have the earlier time.
      if (!memory.DeliveredAt(Id(id))) fresh.push_back({Id(id), now_ms + below(100'000)});
    }
    fresh.append_range(Deliveries(now_ms * 1000, kSmallChunk));
    Commit(now_ms, fresh);
    memory.Add(fresh, now_ms);
    CatchUpTo(now_ms);
    memory.ExpireThrough(now_ms - absl::ToInt64Milliseconds(kTtl));
    if (below(10) == 0) {
      scope_.reset();
      Restart();
      Load();
    }
    on_disk += scope_->is_partly_on_disk() ? 1 : 0;
  }
  EXPECT_GT(on_disk, 80);
}

TEST_F(ScopeTest, RestartLoadsOnlyWhatTheDiskLacks) {
  SpillTenChunks();
  Store(11'000, Deliveries(10'000, 1));
  Restart();
  EXPECT_LE(Load(), 2U);
  EXPECT_TRUE(Knows(0) && Knows(9999) && Knows(10'000));
}

TEST_F(ScopeTest, LoadPastTheMemoryLeavesOneRunThatARestartFinds) {
  for (int64_t i = 0; i < 25; ++i) Store(1000 * (i + 1), Deliveries(i * 1000, 1000));
  EXPECT_EQ(Load(), 25U);
  EXPECT_EQ(scope_->disk_runs(), 1U);
  scope_.reset();
  Restart();
  EXPECT_EQ(Load(), 0U);
  for (int id = 0; id < 25'000; ++id) ASSERT_TRUE(Knows(id)) << id;
  EXPECT_FALSE(Knows(25'000));
}

TEST_F(ScopeTest, LoadOfMoreIdsThanOneSortTakesLosesNone) {
  for (int64_t i = 0; i < 70; ++i) Store(1000 * (i + 1), Deliveries(i * 1000, 1000));
  Load();
  EXPECT_EQ(scope_->disk_runs(), 3U);
  for (int id = 0; id < 70'000; ++id) ASSERT_TRUE(Knows(id)) << id;
}

TEST_F(ScopeTest, IdInSeveralChunksOfALoadOutlivesTheFirst) {
  Store(1000, Deliveries(0, 2000));
  Store(9000, {{Id(7), 500}});
  Store(5000, {{Id(7), 800}});
  Load();
  EXPECT_THAT(DeliveredAt(7), IsOkAndHolds(800));
  scope_.reset();
  Restart();
  ledger_ = {ledger_[1]};
  EXPECT_EQ(Load(), 0U);
  EXPECT_THAT(DeliveredAt(7), IsOkAndHolds(500));
  EXPECT_FALSE(Knows(8));
}

TEST_F(ScopeTest, LoadThatIsCutShortLeavesNothingHalfDone) {
  for (int64_t i = 0; i < 10; ++i) Store(1000 * (i + 1), Deliveries(i * 1000, 1000));
  ASSERT_THAT(scope_->Reconcile({ledger_[0].ref, ledger_[1].ref}), IsOk());
  for (int i = 0; i < 2; ++i) ASSERT_THAT(scope_->AddLoaded(ledger_[i]), IsOk());
  ASSERT_TRUE(scope_->is_partly_on_disk());
  scope_.reset();
  Restart();
  EXPECT_EQ(Load(), 10U);
  EXPECT_TRUE(Knows(0) && Knows(9999));
}

TEST_F(ScopeTest, DiskThatIsAheadOfTheLedgerIsRebuilt) {
  SpillTenChunks();
  ledger_.resize(5);
  Restart();
  EXPECT_EQ(Load(), 5U);
  EXPECT_TRUE(Knows(4999) && !Knows(5000));
}

TEST_F(ScopeTest, DamageToAnyFileIsNeverAWrongAnswer) {
  SpillTenChunks();
  // This one is added to the damaged files, and that may be what finds the damage.
  Store(11'000, Deliveries(10'000, 1000));
  const fs::path cache = space_.StemFor("orders").concat(".0");
  fs::copy(cache, folder_ / "whole");
  int rebuilds = 0;
  for (const fs::directory_entry& whole : fs::directory_iterator(folder_ / "whole")) {
    for (const bool cuts : {false, true}) {
      scope_.reset();
      fs::remove_all(cache);
      fs::copy(folder_ / "whole", cache);
      const fs::path file = cache / whole.path().filename();
      if (cuts) {
        fs::resize_file(file, whole.file_size() / 2);
      } else {
        std::fstream(file).seekp(static_cast<int64_t>(whole.file_size() / 2)) << "damage";
      }
      Restart();
      absl::StatusOr<size_t> loaded = TryToLoad();
      if (absl::IsUnavailable(loaded.status())) loaded = TryToLoad();
      rebuilds += loaded.value() == ledger_.size() ? 1 : 0;
      for (int id = 0; id < 11'000; id += 50) {
        if (absl::IsUnavailable(DeliveredAt(id).status())) rebuilds += Load() > 0 ? 1 : 0;
        ASSERT_TRUE(Knows(id)) << file;
      }
    }
  }
  EXPECT_GE(rebuilds, 4);
}

TEST_F(ScopeTest, DiskIsFreedOnceAllOnItHasExpired) {
  SpillTenChunks();
  Restart();
  Load();
  CatchUpTo(60'000);
  ASSERT_THAT(scope_->MakeRoom(), IsOk());
  EXPECT_FALSE(fs::exists(space_.StemFor("orders").concat(".0")));
}

}  // namespace
}  // namespace oncesink
