// Encoding has state of its own, which two batches in flight cannot share.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "sinks/postgres/definition.h"
#include "sinks/table/key_finder.h"

namespace oncesink::postgres_sink {

// What a connector's batches have shown of its records, on whichever connection. It is thread-safe.
class Findings {
 public:
  table::MisleadingKeys misleading_keys() const;
  void Add(const table::MisleadingKeys& more);
  // Returns whether this warning has not been given before.
  bool IsNews(const std::string& warning);

 private:
  mutable absl::Mutex mutex_;
  table::MisleadingKeys misleading_keys_ ABSL_GUARDED_BY(mutex_);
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

// All that is passed must outlive the target.
std::unique_ptr<Target> MakeTarget(const table::Route& route, const Definition& definition,
                                   const SinkContext& context,
                                   table::MisleadingKeys& misleading_keys);

// The targets and the memory with which one batch at a time is encoded. It does no I/O.
class Encoder {
 public:
  Encoder(const table::Tables& config, const SinkContext& context)
      : config_(config), context_(context) {}

  Target& TargetFor(const table::Route& route, const SharedDefinition& definition);
  Cells& cells() { return cells_; }

  // Begins a batch. Returns each record's target, or null where it has none in this commit.
  std::vector<Target*> Assign(const Batch& batch, const Verdicts& verdicts,
                              const table::WritesByRoute& writes, const Definitions& definitions,
                              const Findings& findings);
  // Returns whether the batch was begun with all that has been found by now.
  bool Knows(const Findings& findings) const;
  // Shares what the batch has shown, and logs its warnings. Call it once the rows are known to have
  // been encoded for the tables as they are.
  void Confirm(const Definitions& definitions, Findings& findings);

 private:
  struct Entry {
    SharedDefinition definition;
    std::unique_ptr<Target> target;
  };

  const table::Tables& config_;
  const SinkContext& context_;
  table::MisleadingKeys misleading_keys_;
  size_t keys_known_at_start_ = 0;
  std::map<table::Route, Entry> targets_;
  Cells cells_;
};

// Keeps the encoders that no batch is using. It is thread-safe.
class EncoderPool {
 public:
  // It gives the encoder back when it goes.
  using Lease = std::unique_ptr<Encoder, std::function<void(Encoder*)>>;

  EncoderPool(const table::Tables& config, const SinkContext& context)
      : config_(config), context_(context) {}

  Lease Take();

 private:
  struct Spares {
    absl::Mutex mutex;
    std::vector<std::unique_ptr<Encoder>> encoders ABSL_GUARDED_BY(mutex);
  };

  const table::Tables& config_;
  const SinkContext& context_;
  const std::shared_ptr<Spares> spares_ = std::make_shared<Spares>();
};

}  // namespace oncesink::postgres_sink
