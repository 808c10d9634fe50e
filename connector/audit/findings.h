#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/partition.h"

namespace oncesink::audit {

// The first three are alarms.
enum class Finding : uint8_t { kMissing, kDoubled, kDifferent, kUnexplained, kUndecided };
inline constexpr std::array<std::string_view, 5> kFindingNames = {"missing", "doubled", "different",
                                                                  "unexplained", "undecided"};

inline bool IsAlarm(Finding finding) { return finding <= Finding::kDifferent; }

// A record, by its partition's slot.
using Place = std::pair<uint32_t, Offset>;

struct Example {
  std::optional<Place> place;  // An unexplained row has none.
  std::string table;
  std::string detail;
};

// Counts the rows of each kind, and keeps the examples with the lowest offsets.
class Findings {
 public:
  static constexpr size_t kMostExamples = 10;

  // The example is made only if it is kept.
  void Add(Finding finding, int64_t count, std::optional<Place> place,
           absl::FunctionRef<Example()> example);
  void AddWithoutExample(Finding finding, int64_t count) { tally(finding).count += count; }
  // With a `doubt`, the others' alarms become undecided.
  void Merge(const Findings& others, std::string_view doubt);

  int64_t count(Finding finding) const { return tallies_.at(std::to_underlying(finding)).count; }
  const std::vector<Example>& examples(Finding finding) const {
    return tallies_.at(std::to_underlying(finding)).examples;
  }
  bool has_alarms() const {
    return count(Finding::kMissing) + count(Finding::kDoubled) + count(Finding::kDifferent) > 0;
  }

 private:
  struct Tally {
    int64_t count = 0;
    std::vector<Example> examples;
  };

  Tally& tally(Finding finding) { return tallies_.at(std::to_underlying(finding)); }

  std::array<Tally, kFindingNames.size()> tallies_;
};

// Returns the example, with why it proves nothing.
Example Doubted(Example example, std::string_view doubt);

}  // namespace oncesink::audit
