#include "connector/audit/record_sorter.h"

#include <cstring>

namespace oncesink::audit {
namespace {

// A message with more copies than this is judged in parts, with less certainty.
constexpr size_t kMostCopiesHeld = 10'000;
constexpr size_t kMostBytesHeld = 16 << 20;
constexpr size_t kMostDeliveriesCarried = 100;

}  // namespace

RecordSorter::Entry::Entry(const ExternalSorter::Key& key, std::string_view bytes)
    : place(key.major, Offset{key.minor}) {
  std::memcpy(&head, bytes.data(), sizeof head);
  ByteReader in(bytes.substr(sizeof head));
  subject = in.Take(head.has_subject ? sizeof(Fingerprint) : 0);
  effects = in.Rest();
}

ExternalSorter::Key RecordSorter::KeyOf(const Fingerprint& id, uint32_t slot, Offset offset) const {
  const auto [group, more_group] = id.rank();
  return {group, more_group ^ history_[slot].scope, slot, std::to_underlying(offset)};
}

absl::Status RecordSorter::Sort(ExternalSorter& sorter, const ExternalSorter::Key& key,
                                const Head& head, std::string_view subject,
                                std::string_view effects) {
  scratch_.assign(reinterpret_cast<const char*>(&head), sizeof head);
  scratch_ += subject;
  scratch_ += effects;
  return sorter.Add(key, scratch_);
}

absl::Status RecordSorter::AddDelivery(uint32_t slot, const Delivery& delivery) {
  return Sort(by_id_, KeyOf(delivery.fingerprint, slot, delivery.offset),
              {.timestamp_ms = delivery.time_ms,
               .time_ms = delivery.time_ms,
               .is_entry = true,
               .has_id = true},
              "", "");
}

absl::Status RecordSorter::AddRecord(const Arrival& arrival, Fate fate, int64_t time_ms,
                                     std::string_view effects) {
  const Record& record = arrival.record;
  const Head head = {.timestamp_ms = record.timestamp_ms,
                     .time_ms = time_ms,
                     .fate = fate,
                     .has_id = arrival.id && fate != Fate::kAhead,
                     .has_subject = arrival.subject.has_value()};
  // A record with no ID is a group of its own.
  const Fingerprint group =
      head.has_id ? *arrival.id : RowKey(absl::StrCat(arrival.slot, ":", record.offset));
  std::optional<Fingerprint> subject;
  if (arrival.subject)
    subject = RowKey(absl::StrCat(arrival.subject->view(), record.partition->topic));
  return Sort(by_id_, KeyOf(group, arrival.slot, record.offset), head,
              subject ? subject->view() : "", effects);
}

absl::Status RecordSorter::JudgeInto(Comparison& comparison, absl::FunctionRef<void()> progress) {
  ExternalSorter::Key message;
  bool is_whole = true;
  RETURN_IF_ERROR(
      by_id_.Drain([&](const ExternalSorter::Key& key, std::string_view bytes) -> absl::Status {
        progress();
        const Entry entry(key, bytes);
        const Head& head = entry.head;
        if (!head.has_id) {
          CountWithoutId(head.fate, history_.partitions()[key.major]);
          return PassOn(entry, comparison);
        }
        const bool is_same = key.HasGroupOf(std::exchange(message, key));
        if (!is_same || copies_.size() >= kMostCopiesHeld || held_bytes_.size() > kMostBytesHeld) {
          RETURN_IF_ERROR(JudgeHeld(is_whole && !is_same, is_same, comparison));
          is_whole = !is_same;
        }
        copies_.push_back({key.major, entry.place.second, head.timestamp_ms, head.time_ms,
                           absl::HashOf(entry.effects), head.is_entry, head.fate});
        held_bytes_ += bytes;
        ends_.push_back(held_bytes_.size());
        return absl::OkStatus();
      }));
  RETURN_IF_ERROR(JudgeHeld(is_whole, /*has_more=*/false, comparison));
  return Compact(comparison);
}

absl::Status RecordSorter::JudgeHeld(bool is_all, bool has_more, Comparison& comparison) {
  if (copies_.empty()) return absl::OkStatus();
  JudgeCopies(absl::MakeSpan(copies_), is_all, history_);
  for (size_t i = 0; i < copies_.size(); ++i) {
    const Copy& copy = copies_[i];
    if (copy.is_entry) continue;
    const size_t start = i > 0 ? ends_[i - 1] : 0;
    Entry entry({.major = copy.slot, .minor = std::to_underlying(copy.offset)},
                std::string_view(held_bytes_).substr(start, ends_[i] - start));
    entry.head.fate = copy.fate;
    RETURN_IF_ERROR(PassOn(entry, comparison));
  }
  // The next part of the message needs its last deliveries.
  std::erase_if(copies_, [&](const Copy& copy) { return !has_more || !copy.is_entry; });
  if (copies_.size() > kMostDeliveriesCarried)
    copies_.erase(copies_.begin(), copies_.end() - kMostDeliveriesCarried);
  ends_.assign(copies_.size(), 0);
  held_bytes_.clear();
  return absl::OkStatus();
}

// A duplicate replaces nothing. A record that the sink rejects has already done so.
absl::Status RecordSorter::PassOn(const Entry& entry, Comparison& comparison) {
  const Fate fate = entry.head.fate;
  if (entry.subject.empty() || fate == Fate::kSureDuplicate || fate == Fate::kDuplicate)
    return comparison.Add({entry.place, fate, false, entry.head.timestamp_ms, entry.effects});
  const auto [group, more_group] = Fingerprint::From(entry.subject).rank();
  return Sort(by_subject_,
              {group, more_group, entry.place.first, std::to_underlying(entry.place.second)},
              entry.head, entry.subject, entry.effects);
}

// Only a subject's last record was surely not replaced. Across partitions, none is known as last.
absl::Status RecordSorter::Compact(Comparison& comparison) {
  std::optional<ExternalSorter::Key> held;
  uint32_t first_slot = 0;
  const auto pass_held = [&](bool is_last) {
    if (!held) return absl::OkStatus();
    const Entry entry(*held, held_bytes_);
    return comparison.Add({entry.place, entry.head.fate, !is_last || first_slot != held->major,
                           entry.head.timestamp_ms, entry.effects});
  };
  RETURN_IF_ERROR(by_subject_.Drain([&](const ExternalSorter::Key& key, std::string_view bytes) {
    const bool is_new = !held || !key.HasGroupOf(*held);
    const absl::Status status = pass_held(is_new);
    if (is_new) first_slot = key.major;
    held = key;
    held_bytes_ = bytes;
    return status;
  }));
  return pass_held(/*is_last=*/true);
}

}  // namespace oncesink::audit
