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
constexpr size_t kWordsPerSlot = 6000;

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

absl::StatusOr<ClusterStep::Share> ClusterStep::Add(size_t i) {
  const size_t first = commands_.size();
  RETURN_IF_ERROR(translator_.Add(batch_.record(i)));
  Share share = {.is_empty = commands_.size() == first};
  for (size_t at = first; at < commands_.size(); ++at) {
    const redis::Slot slot = redis::SlotOf(commands_[at][1]);
    if (at == first || slot != entries_.back().slot()) {
      share.spans_slots = at > first;
      share.digest = share.digest * 16411 + slot + 1;
    }
    const auto group = static_cast<uint32_t>(batch_.arrivals[i].slot * redis::kSlots + slot);
    entries_.push_back({group, static_cast<uint32_t>(i), static_cast<uint32_t>(at)});
    share.fills_a_slot |= (words_by_group_[group] += commands_[at].size()) >= kWordsPerSlot;
  }
  return share;
}

void ClusterStep::Clear() {
  commands_.Clear();
  entries_.clear();
  words_by_group_.clear();
}

std::vector<ClusterStep::Script> ClusterStep::SortIntoScripts() {
  std::ranges::sort(entries_);
  std::vector<Script> scripts;
  for (const auto same : entries_ | std::views::chunk_by([](const Entry& a, const Entry& b) {
                           return a.group == b.group;
                         }))
    scripts.emplace_back(same.data(), same.size());
  return scripts;
}

// `head` has the script's first three arguments.
void ClusterStep::AddCall(Script script, const Markers& markers, redis::Command head,
                          bool must_rehearse, redis::Commands& calls) const {
  const auto add_number = [&](auto number) {
    calls.Extend(calls.Keep(absl::AlphaNum(number).Piece()));
  };
  calls.Add({"EVALSHA", TheScript().sha});
  add_number(script.size() + 1);
  calls.Extend(calls.Keep(markers.KeyOf(script[0].slot())));
  size_t records = 0;
  for (const Entry& entry : script) {
    calls.Extend(commands_[entry.command][1]);
    records += static_cast<int>(&entry == script.data() || (&entry)[-1].record != entry.record);
  }
  for (const std::string_view word : head) calls.Extend(calls.Keep(word));
  // A command that is alone takes effect whole or not at all, and needs no rehearsal.
  const bool is_plain = !must_rehearse && records == script.size();
  calls.Extend(is_plain ? "plain" : "rehearsed");
  if (!is_plain) add_number(records);
  for (const auto own : script | std::views::chunk_by([](const Entry& a, const Entry& b) {
                          return a.record == b.record;
                        })) {
    add_number(std::to_underlying(batch_.record(own[0].record).offset));
    if (!is_plain) add_number(own.size());
    for (const Entry& entry : own) {
      add_number(commands_[entry.command].size());
      for (const std::string_view word : commands_[entry.command]) calls.Extend(word);
    }
  }
}

ClusterStep::Objections ClusterStep::Gather(absl::Span<const Script> scripts,
                                            absl::Span<const redis::Reply> replies) const {
  Objections objections;
  if (std::ranges::all_of(replies, [](const redis::Reply& reply) { return reply.items.empty(); }))
    return objections;
  absl::flat_hash_set<uint32_t> applied_somewhere;
  for (size_t i = 0; i < scripts.size(); ++i) {
    // A marker may name a record that a reset has since taken out of the step.
    absl::flat_hash_map<std::string_view, const redis::Reply*> by_offset;
    if (!replies[i].items.empty()) {
      for (const redis::Reply& one : replies[i].items.at(1).items)
        by_offset.try_emplace(one.items.at(0).text, &one);
    }
    for (const Entry& entry : scripts[i]) {
      const auto found = by_offset.empty()
                             ? by_offset.end()
                             : by_offset.find(absl::StrCat(batch_.record(entry.record).offset));
      if (found == by_offset.end()) {
        applied_somewhere.insert(entry.record);
        continue;
      }
      Objection& objection = objections[entry.record];
      if (objection.reason.empty()) objection.reason = found->second->items.at(1).text;
      objection.is_partial |= found->second->items.at(2).number != 0;
    }
  }
  for (auto& [record, objection] : objections)
    objection.is_partial |= applied_somewhere.contains(record);
  return objections;
}

absl::StatusOr<ClusterStep::Objections> ClusterStep::Rehearse(redis::Cluster& cluster,
                                                              const Markers& markers) {
  const std::vector<Script> scripts = SortIntoScripts();
  redis::Commands calls;
  std::vector<redis::Slot> slots;
  for (const Script& script : scripts) {
    AddCall(script, markers, {"", "0", "0"}, /*must_rehearse=*/true, calls);
    slots.push_back(script[0].slot());
  }
  ASSIGN_OR_RETURN(const std::vector<redis::Reply> replies,
                   cluster.Run({calls, slots, TheScript().lua}));
  return Gather(scripts, replies);
}

absl::StatusOr<ClusterStep::Objections> ClusterStep::Apply(redis::Cluster& cluster,
                                                           Markers& markers,
                                                           absl::Span<const StepState> states,
                                                           int64_t wait_replicas) {
  const std::vector<Script> scripts = SortIntoScripts();
  std::vector<Markers::Known*> known(states.size());
  redis::Commands calls;
  std::vector<redis::Slot> slots;
  for (const Script& script : scripts) {
    const StepState& state = states[script[0].partition()];
    Markers::Known*& own = known[script[0].partition()];
    if (own == nullptr) own = &markers.Of(state.series);
    const redis::Slot slot = slots.emplace_back(script[0].slot());
    AddCall(script, markers,
            {state.series, absl::AlphaNum(state.step).Piece(),
             absl::AlphaNum(own->counts[slot]).Piece()},
            /*must_rehearse=*/false, calls);
  }
  ASSIGN_OR_RETURN(const std::vector<redis::Reply> replies,
                   cluster.Run({calls, slots, TheScript().lua, wait_replicas}));
  for (size_t i = 0; i < scripts.size(); ++i) {
    const redis::Reply& reply = replies[i];
    // The next claim tells which: it is fenced, or it reads all the markers.
    if (reply.is_nil)
      return Unavailable(
          "the marker of slot ", slots[i],
          " is not as it was left, so another worker has taken over or Redis Cluster "
          "has lost writes");
    Markers::Known& own = *known[scripts[i][0].partition()];
    const int64_t count = reply.items.empty() ? reply.number : reply.items[0].number;
    own.total += count - std::exchange(own.counts[slots[i]], static_cast<uint32_t>(count));
  }
  return Gather(scripts, replies);
}

}  // namespace oncesink::redis_sink
