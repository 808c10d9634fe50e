#include "record/record.h"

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
  std::string concealed(text);
  if (shaping == nullptr) return concealed;
  for (const std::string_view secret : shaping->hidden) {
    if (secret.size() < kShortest) continue;
    // A message may have escaped it, or cut it short.
    absl::StrReplaceAll({{Quoted(secret), kHidden}, {secret, kHidden}}, &concealed);
  }
  return concealed;
}

}  // namespace oncesink
