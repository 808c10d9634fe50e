#pragma once

#include <map>
#include <string>
#include <vector>

#include "sinks/batch.h"
#include "sinks/redis/markers.h"
#include "sinks/redis/translator.h"

namespace oncesink::redis_sink {

// Some of a batch's records as scripts for a cluster: one for each partition and slot. One thread
// at a time uses it.
class ClusterStep {
 public:
  // What the commands of one record come to.
  struct Share {
    bool is_empty = true;
    bool spans_slots = false;
    bool fills_a_slot = false;  // The step should end here, or Redis would be busy for too long.
    uint32_t digest = 0;        // Of its slots. A repeat in other slots would not be noticed.
  };
  // Why Redis has refused a record.
  struct Objection {
    std::string reason;
    bool is_partial = false;  // A part of the record has taken effect.
  };
  using Objections = std::map<size_t, Objection>;  // They are by the record's place in the batch.

  // Both must outlive it.
  ClusterStep(const Config& config, const Batch& batch)
      : batch_(batch), translator_(config.commands, commands_) {}

  // Records must come in order. It does no I/O, and bad data adds nothing.
  absl::StatusOr<Share> Add(size_t i);
  void Clear();
  bool empty() const { return entries_.empty(); }

  // Returns what Redis would refuse, and writes nothing.
  absl::StatusOr<Objections> Rehearse(redis::Cluster& cluster, const Markers& markers);
  // Applies the step wherever it has not been applied, and returns the same objections each time.
  // `states` are by the lease's slot.
  absl::StatusOr<Objections> Apply(redis::Cluster& cluster, Markers& markers,
                                   absl::Span<const StepState> states, int64_t wait_replicas);

 private:
  // One command. Those of one script have the same group.
  struct Entry {
    uint32_t partition() const { return group / redis::kSlots; }
    redis::Slot slot() const { return group % redis::kSlots; }

    uint32_t group = 0;
    uint32_t record = 0;
    uint32_t command = 0;

    friend auto operator<=>(const Entry&, const Entry&) = default;
  };
  using Script = absl::Span<const Entry>;

  std::vector<Script> SortIntoScripts();
  void AddCall(Script script, const Markers& markers, redis::Command head, bool must_rehearse,
               redis::Commands& calls) const;
  Objections Gather(absl::Span<const Script> scripts, absl::Span<const redis::Reply> replies) const;

  const Batch& batch_;
  redis::Commands commands_;
  Translator translator_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<uint32_t, size_t> words_by_group_;
};

}  // namespace oncesink::redis_sink
