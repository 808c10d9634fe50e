#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "sinks/table/key_finder.h"

namespace oncesink::table {

// What a connector's batches have shown of its records, on whichever connection. It is thread-safe.
class Findings {
 public:
  MisleadingKeys misleading_keys() const;
  void Add(const MisleadingKeys& more);
  // Returns whether this warning has not been given before.
  bool IsNews(const std::string& warning);

 private:
  mutable absl::Mutex mutex_;
  MisleadingKeys misleading_keys_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<std::string> warnings_ ABSL_GUARDED_BY(mutex_);
};

// Gives all sinks of one config the same findings, for as long as any of them exists. It is
// thread-safe.
class SharedFindings {
 public:
  std::shared_ptr<Findings> Get();

 private:
  absl::Mutex mutex_;
  std::weak_ptr<Findings> findings_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace oncesink::table
