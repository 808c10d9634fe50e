#include "connector/source/fetch_sizer.h"

#include <algorithm>

namespace oncesink {

bool FetchSizer::Observe(const Traffic& traffic) {
  const int64_t fetches = traffic.fetches - judged_.fetches;
  const int64_t sent = traffic.sent_bytes - judged_.sent_bytes;
  const int64_t expanded = traffic.expanded_bytes - judged_.expanded_bytes;
  judged_ = traffic;
  if (sent <= 0 || expanded <= 0) return false;

  const int64_t fitting =
      std::clamp(kBudget / std::max<int64_t>(expanded / sent, 1), kSmallest, kLargest);
  // A change costs a reconnect, so it must be a large one. Fetches that are not full gain nothing.
  const bool shrink = fitting <= size_ / 4;
  const bool grow = fitting >= size_ * 4 && sent >= fetches * size_ / 2;
  if (!shrink && !grow) return false;
  size_ = fitting;
  Restart();
  return true;
}

}  // namespace oncesink
