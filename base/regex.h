#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace re2 {
class RE2;
}

namespace oncesink {

// A compiled RE2 pattern. It is thread-safe and cheap to copy.
class Regex {
 public:
  static absl::StatusOr<Regex> Parse(std::string_view pattern);

  bool MatchesAll(std::string_view text) const;
  bool MatchesPart(std::string_view text) const;
  // If it matches all of the text, returns that and then each group.
  std::optional<std::vector<std::string_view>> GroupsIn(std::string_view text) const;
  size_t group_count() const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace oncesink
