#pragma once

#include <memory>
#include <string_view>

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

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace oncesink
