#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "record/formats/registry_client.h"

namespace oncesink {

// A cache of a registry's schemas. It asks on a thread of its own, so that no task waits for long.
class Registry final : public SchemaSource {
 public:
  explicit Registry(const RegistryConfig& config);
  ~Registry() override;

  absl::StatusOr<std::shared_ptr<const Schema>> Find(std::string_view id,
                                                     std::string_view subject) override;

 private:
  struct Key {
    std::string id;
    std::string subject;

    friend auto operator<=>(const Key&, const Key&) = default;
  };
  struct Entry {
    absl::StatusOr<std::shared_ptr<const Schema>> result = Unavailable("");
    bool is_queued = false;
    int failures = 0;
    bool was_unknown = false;
    absl::Duration ask_at = -absl::InfiniteDuration();
  };

  void Serve();
  void Store(const Key& key, absl::StatusOr<std::shared_ptr<const Schema>> result);

  RegistryClient client_;
  absl::Mutex mutex_;
  std::map<Key, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::deque<Key> queue_ ABSL_GUARDED_BY(mutex_);
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace oncesink
