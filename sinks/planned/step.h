// What a store supplies to a StepSink. A step is all the open writes of one batch. It is stored in
// the ledger, then sent, and then its outcomes are stored.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "sinks/planned/batch_plan.h"

namespace oncesink::planned {

// What the store keeps in each position, by slot. It must begin with a version of its own.
using Notes = absl::Span<std::string>;

// Some writes of a batch, in the store's own form. One thread at a time uses it.
class Step {
 public:
  enum class Fit { kAdded, kIgnored, kFull };

  virtual ~Step() = default;

  // Adds the batch's record `i`. Bad data rejects the record, and leaves the step as it was. An
  // empty step is never full. One that may not ask the store is Unavailable where it would have to.
  virtual absl::StatusOr<Fit> Add(size_t i, const Verdicts& verdicts) = 0;
  // For a step that could not ask: returns whether what it has assumed of the store is true.
  virtual absl::StatusOr<bool> IsCurrent() { return true; }

  // For a new step: puts what a repeat will need into the notes and the entries' digests.
  virtual absl::Status Note(BatchPlan& plan, Notes notes) = 0;
  // Makes the objects through which the step is sent. Their names start with `fence`. Returns false
  // if any of it must go past them, straight to the store.
  virtual absl::StatusOr<bool> OpenFence(const std::string& fence) = 0;

  // Sends it once, and marks each record that is settled or is to be planned anew. Those that it
  // leaves are repeated. It is ReplyLost if a request may still arrive, or if the fence is gone.
  virtual absl::Status Send(BatchPlan& plan) = 0;
  // For a step with no fence whose outcome could not be stored: returns whether it came so late
  // that a successor's repeat may not have covered it. `is_taken_up` says that the ledger shows a
  // successor at work on the step, which can happen at any time.
  virtual bool MayHaveComeLate(absl::Duration since_stored, bool is_taken_up) = 0;
};

// A store that has no transaction for our ledger. One thread at a time uses it, but another may
// call Begin meanwhile without `may_ask`, and any may call Interrupt.
class StepStore {
 public:
  virtual ~StepStore() = default;

  // These three are as in Sink.
  virtual absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) = 0;
  virtual absl::StatusOr<std::string> Preview(const Record& record, const Position& position) = 0;
  virtual void Interrupt() = 0;

  // Returns an empty step. Without `may_ask`, adding to it does no I/O.
  virtual std::unique_ptr<Step> Begin(const Batch& batch, bool may_ask) = 0;
  // Returns the step that repeats these planned records, whose earlier fences are shut. It leaves
  // out those that it finds delivered or sure to be unsent, and marks them so.
  virtual absl::StatusOr<std::unique_ptr<Step>> Resume(BatchPlan& plan,
                                                       absl::Span<const size_t> planned,
                                                       Notes notes) = 0;

  // Removes the objects whose names start with `prefix`, and for which `is_chosen` holds. Once it
  // returns, nothing that was sent through them can take effect any more.
  virtual absl::Status ShutFences(const std::string& prefix,
                                  absl::FunctionRef<bool(std::string_view name)> is_chosen) = 0;
};

}  // namespace oncesink::planned
