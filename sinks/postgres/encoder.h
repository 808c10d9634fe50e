// Encoding has state of its own, which two batches in flight cannot share.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "sinks/postgres/definition.h"
#include "sinks/table/findings.h"

namespace oncesink::postgres_sink {

using table::Findings;
using table::SharedFindings;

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
