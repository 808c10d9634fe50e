#include "sinks/redis/cluster_step.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "absl/base/no_destructor.h"
#include "absl/strings/escaping.h"
#include "openssl/sha.h"
#include "sinks/redis/rehearsal.h"
#include "sinks/redis/slot_script.h"

namespace oncesink::redis_sink {
namespace {

// Redis serves nobody else during a script.
constexpr size_t kWordsPerSlot = 12'000;

struct SlotScript {
  SlotScript() {
    std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
    SHA1(reinterpret_cast<const unsigned char*>(lua.data()), lua.size(), digest.data());
    sha = absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
  }

  std::string lua = absl::StrCat(kBeforeSlotRehearsal, kRehearsal, kAfterSlotRehearsal);
  std::string sha;
};

const SlotScript& TheScript() {
  static const absl::NoDestructor<SlotScript> script;
  return *script;
}

}  // namespace

absl::StatusOr<ClusterStep::Share> ClusterStep::Add(uint32_t partition, const Record& record) {
  const size_t first = commands_.size();
  RETURN_IF_ERROR(translator_.Add(record));
  Share share = {.is_empty = commands_.size() == first};
  for (size_t at = first; at < commands_.size(); ++at) {
    const redis::Slot slot = redis::SlotOf(commands_[at][1]);
    if (at == first || slot != entries_.back().slot()) {
      share.spans_slots = at > first;
      share.digest = share.digest * 16411 + slot + 1;
    }
    entries_.push_back({static_cast<uint32_t>(partition * redis::kSlots + slot),
                        static_cast<uint32_t>(at), record.offset});
    share.fills_a_slot |= (words_by_slot_[slot] += commands_[at].size()) >= kWordsPerSlot;
  }
  return share;
}

void ClusterStep::Clear() {
  for (const Entry& entry : entries_) words_by_slot_[entry.slot()] = 0;
  commands_.Clear();
  entries_.clear();
  scripts_.clear();
}

void ClusterStep::SortIntoScripts() {
  std::ranges::sort(entries_, {},
                    [](const Entry& entry) { return uint64_t{entry.group} << 32 | entry.command; });
  scripts_.clear();
  const auto share_a_script = [](const Entry& a, const Entry& b) { return a.group == b.group; };
  for (const auto same : entries_ | std::views::chunk_by(share_a_script))
    scripts_.emplace_back(same.data(), same.size());
}

// `head` has the script's first three arguments.
void ClusterStep::AddCall(Script script, const Markers& markers, redis::Command head,
                          bool must_rehearse, redis::Cluster::Work& work) const {
  redis::Commands& calls = work.commands;
  const auto add = [&](const absl::AlphaNum& word) { calls.Extend(calls.Keep(word.Piece())); };
  auto records = script | std::views::chunk_by(
                              [](const Entry& a, const Entry& b) { return a.offset == b.offset; });
  const auto record_count = std::ranges::distance(records);
  // A command that is alone takes effect whole or not at all, and needs no rehearsal.
  const bool is_plain = !must_rehearse && record_count == std::ssize(script);

  work.script = TheScript().lua;
  work.slots.push_back(script[0].slot());
  calls.Add({"EVALSHA", TheScript().sha});
  add(script.size() + 1);
  add(markers.KeyOf(script[0].slot()));
  for (const Entry& entry : script) add(commands_[entry.command][1]);
  std::ranges::for_each(head, add);
  calls.Extend(is_plain ? "plain" : "rehearsed");
  if (!is_plain) add(record_count);
  for (const auto own : records) {
    add(std::to_underlying(own[0].offset));
    if (!is_plain) add(own.size());
    for (const Entry& entry : own) {
      add(commands_[entry.command].size());
      std::ranges::for_each(commands_[entry.command], add);
    }
  }
}

ClusterStep::Objections ClusterStep::Gather(absl::Span<const redis::Reply> replies) const {
  Objections objections;
  if (std::ranges::all_of(replies, [](const redis::Reply& reply) { return reply.items.empty(); }))
    return objections;
  absl::flat_hash_set<Place> applied_somewhere;
  for (size_t i = 0; i < scripts_.size(); ++i) {
    // A marker may name a record that a reset has since taken out of the step.
    absl::flat_hash_map<std::string_view, const redis::Reply*> by_offset;
    if (!replies[i].items.empty()) {
      for (const redis::Reply& one : replies[i].items.at(1).items)
        by_offset.try_emplace(one.items.at(0).text, &one);
    }
    for (const Entry& entry : scripts_[i]) {
      const Place place = {entry.partition(), entry.offset};
      const auto found = by_offset.find(absl::StrCat(entry.offset));
      if (found == by_offset.end()) {
        applied_somewhere.insert(place);
        continue;
      }
      Objection& objection = objections[place];
      if (objection.reason.empty()) objection.reason = found->second->items.at(1).text;
      objection.is_partial |= found->second->items.at(2).number != 0;
    }
  }
  for (auto& [place, objection] : objections)
    objection.is_partial |= applied_somewhere.contains(place);
  return objections;
}

absl::StatusOr<ClusterStep::Objections> ClusterStep::Rehearse(redis::Cluster& cluster,
                                                              const Markers& markers) {
  SortIntoScripts();
  redis::Cluster::Work work;
  for (const Script& script : scripts_)
    AddCall(script, markers, {"", "0", "0"}, /*must_rehearse=*/true, work);
  ASSIGN_OR_RETURN(const std::vector<redis::Reply> replies, cluster.Run(work));
  return Gather(replies);
}

redis::Cluster::Work ClusterStep::Seal(Markers& markers, absl::Span<const StepState> states) {
  SortIntoScripts();
  redis::Cluster::Work work;
  for (const Script& script : scripts_) {
    const StepState& state = states[script[0].partition()];
    const uint32_t count = markers.Of(state.series).counts[script[0].slot()];
    AddCall(script, markers,
            {state.series, absl::AlphaNum(state.step).Piece(), absl::AlphaNum(count).Piece()},
            /*must_rehearse=*/false, work);
  }
  return work;
}

absl::StatusOr<ClusterStep::Objections> ClusterStep::OnApplied(
    absl::Span<const redis::Reply> replies, Markers& markers,
    absl::Span<const StepState> states) const {
  for (size_t i = 0; i < scripts_.size(); ++i) {
    const redis::Reply& reply = replies[i];
    const Entry& first = scripts_[i][0];
    // The next claim tells which: it is fenced, or it reads all the markers.
    if (reply.is_nil)
      return Unavailable("the marker of slot ", first.slot(),
                         " is not as it was left, so another worker has taken over or Redis "
                         "Cluster has lost writes");
    Markers::Known& known = markers.Of(states[first.partition()].series);
    const int64_t count = reply.items.empty() ? reply.number : reply.items[0].number;
    known.total += count - std::exchange(known.counts[first.slot()], static_cast<uint32_t>(count));
  }
  return Gather(replies);
}

}  // namespace oncesink::redis_sink
