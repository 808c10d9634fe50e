#include "tests/simulation/audit.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "absl/strings/str_cat.h"

namespace oncesink::audit {
namespace {

using Kind = Sent::Kind;

constexpr std::array kNames = {"lost",
                               "doubled within the TTL",
                               "wrongly dropped",
                               "aborted record visible",
                               "reordered",
                               "position and data disagree",
                               "counts do not add up",
                               "commit by a stale owner",
                               "no progress after healing"};

class Auditor {
 public:
  Auditor(const Promise& promise, const Evidence& evidence)
      : promise_(promise), evidence_(evidence) {}

  std::vector<Finding> Run() && {
    for (const Effect& effect : evidence_.effects) CheckEffect(effect);
    for (const auto& [place, sent] : evidence_.sent) {
      if (IsPassed(place)) CheckRecord(place, sent);
    }
    CheckCounts();
    for (const int partition : evidence_.stale_commits)
      Report(Fault::kStaleCommit, "in partition ", partition);
    for (const auto& [partition, progress] : evidence_.partitions) {
      if (evidence_.has_healed && progress.position != progress.log_end)
        Report(Fault::kNoProgress, "partition ", partition, " is at ", progress.position, " of ",
               progress.log_end);
    }
    return std::move(findings_);
  }

 private:
  // Records that share one are copies of each other.
  using Identity = std::pair<int, std::string>;

  Identity IdentityOf(const Place& place) const {
    if (!promise_.ttl) return {place.first, absl::StrCat(place.second)};
    return {promise_.scope_is_partition ? place.first : evidence_.partitions.at(place.first).scope,
            evidence_.sent.at(place).id};
  }

  std::string Name(const Place& place) const {
    return absl::StrCat(place.first, ":", place.second, " (ID ", evidence_.sent.at(place).id, ")");
  }
  bool IsPassed(const Place& place) const {
    return place.second < evidence_.partitions.at(place.first).position;
  }

  template <typename... Parts>
  void Report(Fault fault, const Parts&... parts) {
    findings_.push_back(
        {fault, absl::StrCat(kNames.at(std::to_underlying(fault)), ": ", parts...)});
  }

  void CheckEffect(const Effect& effect) {
    const auto& [partition, offset] = effect.place;
    const auto sent = evidence_.sent.find(effect.place);
    if (sent == evidence_.sent.end())
      return Report(Fault::kPositionDisagrees, partition, ":", offset, " was never sent");
    if (sent->second.kind == Kind::kAborted) Report(Fault::kAbortedVisible, Name(effect.place));
    if (sent->second.kind == Kind::kFiltered)
      Report(Fault::kPositionDisagrees, Name(effect.place), " passed the filter");
    if (!IsPassed(effect.place) && evidence_.records_reread == 0)
      Report(Fault::kPositionDisagrees, Name(effect.place), " is stored, but its position is not");

    // What was refused at first comes when it is replayed.
    int64_t& last = last_offsets_.try_emplace(partition, -1).first->second;
    if (promise_.keeps_order && evidence_.records_reread == 0 && offset < last &&
        sent->second.kind != Kind::kRefusable)
      Report(Fault::kReordered, Name(effect.place), " came after offset ", last);
    last = std::max(last, offset);

    std::vector<Effect>& earlier = effects_[IdentityOf(effect.place)];
    for (const Effect& first : earlier) {
      if (MustBeDropped(effect, first))
        Report(Fault::kDoubled, Name(effect.place), " after ", Name(first.place));
    }
    earlier.push_back(effect);
  }

  bool MustBeDropped(const Effect& effect, const Effect& delivery) const {
    if (effect.place == delivery.place) return true;
    const Sent& copy = evidence_.sent.at(effect.place);
    const absl::Duration joined_at = evidence_.partitions.at(effect.place.first).joined_at;
    const absl::Duration arrived_at = std::max(copy.appended_at, std::min(joined_at, effect.at));
    return copy.timestamp < evidence_.sent.at(delivery.place).timestamp + *promise_.ttl &&
           arrived_at + promise_.clocks_differ_by < delivery.at + *promise_.ttl;
  }

  // A delivery's time is at most the highest timestamp that its partition had reached.
  bool MayBeDropped(const Place& place, const Place& delivery) const {
    const Sent& copy = evidence_.sent.at(place);
    // Only a letter or a reset puts a record behind a later one of its partition.
    if (delivery.first == place.first && delivery > place && copy.kind == Kind::kGood &&
        evidence_.records_reread == 0)
      return false;
    const bool may_be_late = evidence_.sent.at(delivery).kind == Kind::kRefusable;
    const auto before =
        std::ranges::subrange(evidence_.sent.lower_bound({delivery.first, 0}),
                              may_be_late ? evidence_.sent.lower_bound({delivery.first + 1, 0})
                                          : evidence_.sent.upper_bound(delivery));
    return std::ranges::any_of(before, [&](const auto& entry) {
      return entry.second.kind != Kind::kAborted &&
             copy.timestamp < entry.second.timestamp + *promise_.ttl;
    });
  }

  void CheckRecord(const Place& place, const Sent& sent) {
    if (sent.kind == Kind::kAborted) return;
    ++records_passed_;
    const bool is_letter = evidence_.letters.contains(place);
    if (is_letter && sent.kind != Kind::kRefusable)
      Report(Fault::kWronglyDropped, Name(place), " is a dead letter, though it is good");
    const std::vector<Effect>& copies = effects_[IdentityOf(place)];
    if (is_letter || sent.kind == Kind::kFiltered ||
        std::ranges::contains(copies, place, &Effect::place))
      return;
    // Until a reset has been caught up with, its erased deliveries are missing.
    if (evidence_.effects_erased > 0 && !evidence_.has_healed) return;
    // A delivery that was erased may have been refused the second time, and is then kept as a
    // letter.
    const auto is_copy = [&](const Place& letter) {
      return IdentityOf(letter) == IdentityOf(place);
    };
    if (evidence_.effects_erased > 0 && std::ranges::any_of(evidence_.letters, is_copy)) return;
    if (copies.empty()) return Report(Fault::kLost, Name(place));
    if (std::ranges::none_of(copies,
                             [&](const Effect& copy) { return MayBeDropped(place, copy.place); }))
      Report(Fault::kWronglyDropped, Name(place), " is not within the TTL after any delivery");
  }

  void CheckCounts() {
    Counts counts;
    for (const auto& [partition, progress] : evidence_.partitions) counts += progress.counts;
    const auto expect = [&](std::string_view what, int64_t counted, int64_t found) {
      if (counted != found)
        Report(Fault::kCountsDisagree, what, " is ", counted, " in the ledger, and ", found,
               " in fact");
    };
    expect("read", counts.read(), records_passed_ + evidence_.records_reread);
    expect("written", counts.written, std::ssize(evidence_.effects) + evidence_.effects_erased);
    if (evidence_.records_reread == 0)
      expect("rejected", counts.rejected, std::ssize(evidence_.letters));
  }

  const Promise& promise_;
  const Evidence& evidence_;
  std::map<Identity, std::vector<Effect>> effects_;
  std::map<int, int64_t> last_offsets_;
  int64_t records_passed_ = 0;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> Audit(const Promise& promise, const Evidence& evidence) {
  return Auditor(promise, evidence).Run();
}

}  // namespace oncesink::audit
