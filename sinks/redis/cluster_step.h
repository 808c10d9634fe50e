#pragma once

#include <map>
#include <string>
#include <vector>

#include "sinks/redis/markers.h"
#include "sinks/redis/translator.h"

namespace oncesink::redis_sink {

// Records as scripts for a cluster: one for each partition and slot. One thread at a time uses it.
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
  // A record is known by its partition's place in the lease, and its offset.
  using Place = std::pair<uint32_t, Offset>;
  using Objections = std::map<Place, Objection>;

  // The config must outlive it.
  explicit ClusterStep(const Config& config) : translator_(config.commands, commands_) {}

  // A partition's records must come in order. It does no I/O, and bad data adds nothing.
  absl::StatusOr<Share> Add(uint32_t partition, const Record& record);
  void Clear();

  // Returns what Redis would refuse, and writes nothing.
  absl::StatusOr<Objections> Rehearse(redis::Cluster& cluster, const Markers& markers);

  // Returns the scripts that apply the step wherever it has not been applied. `states` are by the
  // lease's slot. From then on the records are not needed.
  redis::Cluster::Work Seal(Markers& markers, absl::Span<const StepState> states);
  // Notes the markers' new counts. However often the step is applied, it gives the same objections.
  absl::StatusOr<Objections> OnApplied(absl::Span<const redis::Reply> replies, Markers& markers,
                                       absl::Span<const StepState> states) const;

 private:
  // One command. Those of one script have the same group.
  struct Entry {
    uint32_t partition() const { return group / redis::kSlots; }
    redis::Slot slot() const { return group % redis::kSlots; }

    uint32_t group = 0;
    uint32_t command = 0;
    Offset offset{};
  };
  using Script = absl::Span<const Entry>;

  void SortIntoScripts();
  void AddCall(Script script, const Markers& markers, redis::Command head, bool must_rehearse,
               redis::Cluster::Work& work) const;
  Objections Gather(absl::Span<const redis::Reply> replies) const;

  redis::Commands commands_;
  Translator translator_;
  std::vector<Entry> entries_;
  std::vector<Script> scripts_;
  // It counts all partitions' words, which only ends a step sooner.
  std::vector<uint32_t> words_by_slot_ = std::vector<uint32_t>(redis::kSlots);
};

}  // namespace oncesink::redis_sink
