#include "record/transform/lineage.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace oncesink::transform {
namespace {

bool Overlap(const Path& a, const Path& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(
      a, b, [](std::string_view x, std::string_view y) { return absl::EqualsIgnoreCase(x, y); });
  return in_a == a.end() || in_b == b.end();
}

}  // namespace

Path PathOf(const Selector& selector) {
  Path path = {selector.TextUpTo(0)};
  for (const Selector::Step& step : selector.steps()) {
    const auto* name = std::get_if<std::string>(&step);
    path.push_back(name != nullptr ? *name : "*");
  }
  return path;
}

bool StartsWith(const Path& path, const Path& start) {
  return std::ranges::mismatch(start, path).in1 == start.end();
}

Path Moved(const Path& path, size_t count, Path to) {
  to.append_range(absl::MakeConstSpan(path).subspan(count));
  return to;
}

std::optional<size_t> Lineage::FindUnshared(const Path& in_value, const Path& in_key) const {
  for (const Alteration& alteration : alterations) {
    const auto is_its_like = [&](const Alteration& other) {
      return other.method == alteration.method && Overlap(other.path, in_key);
    };
    if (Overlap(alteration.path, in_value) && std::ranges::none_of(alterations, is_its_like))
      return alteration.step;
  }
  return std::nullopt;
}

std::optional<size_t> Lineage::FindPerEvent(const Path& in_value) const {
  for (const Alteration& alteration : alterations) {
    if (alteration.is_per_event && Overlap(alteration.path, in_value)) return alteration.step;
  }
  return std::nullopt;
}

}  // namespace oncesink::transform
