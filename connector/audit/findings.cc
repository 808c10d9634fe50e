#include "connector/audit/findings.h"

#include <algorithm>

namespace oncesink::audit {

void Findings::Add(Finding finding, int64_t count, std::optional<Place> place,
                   absl::FunctionRef<Example()> example) {
  AddWithoutExample(finding, count);
  std::vector<Example>& kept = tally(finding).examples;
  const auto later = std::ranges::upper_bound(kept, place, {}, &Example::place);
  if (later == kept.end() && kept.size() == kMostExamples) return;
  kept.insert(later, example());
  if (kept.size() > kMostExamples) kept.pop_back();
}

void Findings::Merge(const Findings& others, std::string_view doubt) {
  for (size_t i = 0; i < tallies_.size(); ++i) {
    const auto was = static_cast<Finding>(i);
    const bool is_doubted = IsAlarm(was) && !doubt.empty();
    const Finding is = is_doubted ? Finding::kUndecided : was;
    AddWithoutExample(is, others.count(was));
    for (const Example& example : others.examples(was))
      Add(is, 0, example.place, [&] { return is_doubted ? Doubted(example, doubt) : example; });
  }
}

Example Doubted(Example example, std::string_view doubt) {
  absl::StrAppend(&example.detail, ", but ", doubt);
  return example;
}

}  // namespace oncesink::audit
