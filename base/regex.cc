#include "base/regex.h"

#include "re2/re2.h"

namespace oncesink {

absl::StatusOr<Regex> Regex::Parse(std::string_view pattern) {
  Regex regex;
  regex.compiled_ = std::make_shared<RE2>(pattern, RE2::Quiet);
  if (!regex.compiled_->ok()) return BadData("not an RE2 pattern: ", regex.compiled_->error());
  return regex;
}

bool Regex::MatchesAll(std::string_view text) const { return RE2::FullMatch(text, *compiled_); }

bool Regex::MatchesPart(std::string_view text) const { return RE2::PartialMatch(text, *compiled_); }

std::optional<std::vector<std::string_view>> Regex::GroupsIn(std::string_view text) const {
  std::vector<std::string_view> groups(group_count() + 1);
  if (!compiled_->Match(text, 0, text.size(), RE2::ANCHOR_BOTH, groups.data(),
                        static_cast<int>(groups.size())))
    return std::nullopt;
  return groups;
}

size_t Regex::group_count() const { return compiled_->NumberOfCapturingGroups(); }

}  // namespace oncesink
