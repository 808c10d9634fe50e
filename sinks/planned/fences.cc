#include "sinks/planned/fences.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/hash.h"

namespace oncesink::planned {
namespace {

// A worker that dies before it has stored its fence leaves that behind. Since none is used for
// longer than this, anyone may remove those that are much older.
constexpr absl::Duration kFenceLifetime = absl::Hours(1);
constexpr size_t kTimeDigits = 9;

}  // namespace

Fences::Fences(StepStore& store, std::string_view mark, const LedgerConfig& ledger)
    : store_(store),
      prefix_(absl::StrCat(mark, ShortHash(ledger.prefix + "/" + ledger.name), "_")) {}

bool Fences::IsForgotten(std::string_view name, absl::Time now) const {
  int64_t seconds = 0;
  return absl::SimpleHexAtoi(name.substr(prefix_.size(), kTimeDigits), &seconds) &&
         now - absl::FromUnixSeconds(seconds) > 2 * kFenceLifetime;
}

absl::StatusOr<std::string> Fences::Take(const std::string& token,
                                         absl::Span<const StepState> states, absl::Time now) {
  const bool is_new_lease = std::exchange(token_, token) != token;
  // An owner of other partitions may have made more under a fence since we shut it.
  if (is_new_lease) shut_.clear();
  if (is_new_lease || now - made_at_ > kFenceLifetime) Retire();
  std::set<std::string> named;
  for (const StepState& state : states) {
    if (state.fence.empty() || state.fence == current_) continue;
    named.insert(state.fence);
    if (!shut_.contains(state.fence)) to_shut_.insert(state.fence);
  }
  if (!to_shut_.empty()) {
    RETURN_IF_ERROR(store_.ShutFences(prefix_, [&](std::string_view name) {
      const auto is_its = [&](const std::string& fence) { return name.starts_with(fence); };
      return name.starts_with(prefix_) &&
             (std::ranges::any_of(to_shut_, is_its) || IsForgotten(name, now));
    }));
    to_shut_.clear();
  }
  shut_ = std::move(named);
  if (current_.empty()) {
    made_at_ = now;
    current_ = absl::StrFormat("%s%0*x%016x", prefix_, kTimeDigits, absl::ToUnixSeconds(now),
                               absl::Uniform<uint64_t>(random_));
  }
  return current_;
}

void Fences::Retire() {
  if (!current_.empty()) to_shut_.insert(std::exchange(current_, ""));
}

absl::Status Fences::ShutAll() {
  return store_.ShutFences(prefix_,
                           [this](std::string_view name) { return name.starts_with(prefix_); });
}

}  // namespace oncesink::planned
