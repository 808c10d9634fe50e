#include "record/record.h"

#include <map>

#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace oncesink {

absl::Status Record::CheckFollowsItsWrite() const {
  return shaping == nullptr || shaping->doubt.empty() ? absl::OkStatus() : BadData(shaping->doubt);
}

std::string Record::Conceal(std::string_view text) const {
  // A shorter one would be found in any sentence.
  constexpr size_t kShortest = 3;
  constexpr std::string_view kHidden = "[hidden]";
  if (shaping == nullptr) return std::string(text);
  std::map<std::string, std::string_view> found;
  for (const std::string_view secret : shaping->hidden) {
    if (secret.size() < kShortest) continue;
    // A message may have escaped it, or cut it short.
    for (std::string form : {Quoted(secret), std::string(secret)}) {
      if (text.contains(form)) found.emplace(std::move(form), kHidden);
    }
  }
  // In one pass the longest wins, and no mask is taken for a secret.
  return absl::StrReplaceAll(text, found);
}

}  // namespace oncesink
