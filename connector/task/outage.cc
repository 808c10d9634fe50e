#include "connector/task/outage.h"

#include "base/backoff.h"

namespace oncesink {
namespace {

constexpr absl::Duration kLongestBackoff = absl::Seconds(5);
constexpr absl::Duration kRepeatWarningAfter = absl::Seconds(30);

}  // namespace

absl::Status Outage::Note(const absl::Status& cause) {
  const absl::Duration now = clock_.Steady();
  if (!since_) since_ = now;
  if (now - *since_ >= config_.retry_timeout)
    return NeedsOperator("gave up after errors.retry_timeout: ", cause.message());
  if (cause.message() == last_warning_ && now - warned_at_ < kRepeatWarningAfter)
    return absl::OkStatus();
  last_warning_ = cause.message();
  warned_at_ = now;
  log_.Warning(config_.Explain(cause), OutcomeOf(cause) == Outcome::kReplyLost
                                           ? "; the ledger will tell what was stored"
                                           : "; retrying");
  return absl::OkStatus();
}

void Outage::BackOff() {
  retry_at_ = clock_.Steady() + Backoff(++failures_, kLongestBackoff, seed_);
}

void Outage::End() {
  if (since_) {
    const absl::Duration lasted = absl::Trunc(clock_.Steady() - *since_, absl::Milliseconds(100));
    log_.Info("recovered after ", absl::FormatDuration(lasted));
  }
  since_.reset();
  last_warning_.clear();
  failures_ = 0;
}

}  // namespace oncesink
