#include "base/external_sorter.h"

#include <algorithm>
#include <random>

#include "tests/support/testing.h"

namespace oncesink {
namespace {

using SortEntry = std::pair<ExternalSorter::Key, std::string>;

class ExternalSorterTest : public testing::TestWithParam<size_t> {};

TEST_P(ExternalSorterTest, GivesWhatAStableSortGives) {
  std::mt19937_64 random(GetParam());
  ExternalSorter sorter(GetParam());
  // The second round shows that a sorter can be used again.
  for (int round = 0; round < 2; ++round) {
    std::vector<SortEntry> entries;
    for (int i = 0; i < 5000; ++i) {
      const size_t padding = i % 500 == 0 ? 300'000 : random() % 20;
      entries.emplace_back(
          ExternalSorter::Key{(random() % 50) << 58, static_cast<uint32_t>(random() % 2),
                              static_cast<uint32_t>(random() % 3),
                              static_cast<int64_t>(random() % 3) - 1},
          i % 7 == 0 ? "" : absl::StrCat(i, std::string(padding, 'x')));
      ASSERT_TRUE(sorter.Add(entries.back().first, entries.back().second).ok());
    }
    std::vector<SortEntry> sorted;
    ASSERT_TRUE(sorter
                    .Drain([&](const ExternalSorter::Key& key, std::string_view bytes) {
                      sorted.emplace_back(key, bytes);
                      return absl::OkStatus();
                    })
                    .ok());
    std::ranges::stable_sort(entries, {}, &SortEntry::first);
    EXPECT_TRUE(sorted == entries);
  }
}

INSTANTIATE_TEST_SUITE_P(Memory, ExternalSorterTest, testing::Values(20'000, 500'000, 64 << 20));

}  // namespace
}  // namespace oncesink
