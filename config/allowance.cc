#include "config/allowance.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace oncesink::config {

absl::StatusOr<std::string> Allowance::ParsePattern(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if ((!text.starts_with("env:") && !text.starts_with("file:")) || text.ends_with(':') ||
      absl::StripSuffix(text, "*").contains('*')) {
    return BadData(Quoted(text),
                   " is not env:NAME or file:PATH; write it with no ${}, and with a * only at its "
                   "end, as in env:SINK_* or file:/run/secrets/*");
  }
  return std::string(text);
}

absl::Status Allowance::Check(std::string_view reference) const {
  const std::vector<std::string_view> steps = absl::StrSplit(reference, absl::ByAnyChar(":/"));
  const bool climbs = std::ranges::contains(steps, "..");
  const auto allows = [&](std::string_view pattern) {
    return absl::ConsumeSuffix(&pattern, "*") ? reference.starts_with(pattern) && !climbs
                                              : reference == pattern;
  };
  if (!reference.contains('\0') && std::ranges::any_of(patterns, allows)) return absl::OkStatus();
  return BadData("a config that comes through the API may not use ", Quoted(reference),
                 "; add that to cluster.allow in every worker's file");
}

}  // namespace oncesink::config
