#include "record/formats/registry.h"

#include "base/backoff.h"
#include "base/clock.h"

namespace oncesink {
namespace {

constexpr size_t kMostCached = 5000;
constexpr absl::Duration kLongestWait = absl::Milliseconds(20);
constexpr absl::Duration kLongestBackoff = absl::Seconds(5);
// A schema that has just been registered may not have reached every node of the registry.
constexpr absl::Duration kAskAgainAfter = absl::Seconds(1);
constexpr absl::Duration kRememberUnknownFor = absl::Seconds(30);

}  // namespace

Registry::Registry(const RegistryConfig& config) : client_(config), thread_([this] { Serve(); }) {}

Registry::~Registry() {
  client_.Interrupt();
  const absl::MutexLock lock(mutex_);
  closing_ = true;
}

absl::StatusOr<std::shared_ptr<const Schema>> Registry::Find(std::string_view id,
                                                             std::string_view subject) {
  const Key key = {std::string(id), std::string(subject)};
  const absl::MutexLock lock(mutex_);
  if (entries_.size() >= kMostCached && !entries_.contains(key))
    std::erase_if(entries_, [](const auto& entry) { return !entry.second.is_queued; });
  Entry& entry = entries_[key];
  if (entry.is_queued || SystemClock().Steady() < entry.ask_at) return entry.result;

  // It may be known by now, so no record is rejected on the old answer.
  if (IsBadData(entry.result.status())) entry = {};
  entry.is_queued = true;
  queue_.push_back(key);
  const auto is_answered = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return !entries_.contains(key) || !entries_.at(key).is_queued;
  };
  mutex_.AwaitWithTimeout(absl::Condition(&is_answered), kLongestWait);
  return entries_[key].result;
}

void Registry::Serve() {
  const auto has_news = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return closing_ || !queue_.empty();
  };
  while (true) {
    Key key;
    {
      const absl::MutexLock lock(mutex_, absl::Condition(&has_news));
      if (closing_) return;
      key = std::move(queue_.front());
      queue_.pop_front();
    }
    Store(key, client_.Fetch(key.id, key.subject));
  }
}

void Registry::Store(const Key& key, absl::StatusOr<std::shared_ptr<const Schema>> result) {
  const absl::MutexLock lock(mutex_);
  Entry& entry = entries_[key];
  const absl::Duration now = SystemClock().Steady();
  entry.is_queued = false;
  if (result.ok()) {
    entry.ask_at = absl::InfiniteDuration();
  } else if (!IsBadData(result.status())) {
    entry.ask_at = now + Backoff(++entry.failures, kLongestBackoff, key.id);
  } else if (std::exchange(entry.was_unknown, true)) {
    entry.ask_at = now + kRememberUnknownFor;
  } else {
    entry.ask_at = now + kAskAgainAfter;
    result = Unavailable("");
  }
  entry.result = std::move(result);
}

}  // namespace oncesink
