#include "connector/task/letter_replayer.h"

#include <algorithm>

namespace oncesink {
namespace {

// Unfinished letters come first, since another letter may be a copy of one of them.
const Position& NextToReplay(const Lease& lease) {
  return *std::ranges::max_element(lease.positions, {}, [](const Position& position) {
    return std::pair(position.has_replays(), position.has_unfinished_replays());
  });
}

}  // namespace

void LetterReplayer::Reset() {
  intake_.Start({});
  reader_.Assign({}, {});
  page_.clear();
  page_end_.reset();
}

void LetterReplayer::Adopt(const Lease& lease, const Position& stored) {
  stored_ = stored;
  stand_in_ = {lease.token, {StandInFor(stored)}};
}

absl::StatusOr<std::optional<Pending>> LetterReplayer::Gather(const Lease& lease,
                                                              size_t max_records) {
  Adopt(lease, page_end_ ? *lease.Find(stored_.partition) : NextToReplay(lease));
  if (!page_end_) RETURN_IF_ERROR(LoadPage());
  while (intake_.Fill()) {
  }
  RETURN_IF_ERROR(intake_.failure());
  if (intake_.empty()) return std::nullopt;
  // A batch must hold all that is unfinished.
  return intake_.lane(0).Peek(
      HasUnfinished(stand_in_.positions[0]) ? std::numeric_limits<size_t>::max() : max_records);
}

absl::Status LetterReplayer::LoadPage() {
  const Position& from = stand_in_.positions[0];
  NextOffset end = stored_.replays.runs.front().until;
  std::vector<Record> records;
  std::map<Offset, Fingerprint> mended_ids;
  size_t bytes = 0;
  const auto keep = [&](const DeadLetter& found) -> absl::StatusOr<bool> {
    if (found.partition != from.partition || Before(found.offset) >= end) return false;
    if (found.topic_id != from.topic_id) return true;
    const bool is_full = std::cmp_greater_equal(records.size(), config_.batch.max_records) ||
                         std::cmp_greater_equal(bytes, config_.batch.max_bytes);
    if (is_full && Before(found.offset) >= UnfinishedEnd(from)) {
      end = Before(found.offset);
      return false;
    }
    auto& [letter, headers] = page_.emplace_back(found);
    ASSIGN_OR_RETURN(headers, UnpackHeaders(letter.packed_headers));
    if (letter.FindMendedHeader()) {
      headers.pop_back();
      if (letter.fingerprint) mended_ids[letter.offset] = *letter.fingerprint;
    }
    const Record& record = records.emplace_back(Record{.offset = letter.offset,
                                                       .timestamp_ms = letter.timestamp_ms,
                                                       .key_bytes = letter.key,
                                                       .value_bytes = letter.value,
                                                       .headers = headers,
                                                       .last_reason = &letter.reason});
    bytes += record.key_bytes.value_or("").size() + record.value_bytes.value_or("").size() +
             letter.packed_headers.size();
    return true;
  };
  RETURN_IF_ERROR(
      ledger_.ScanDeadLetters({from.partition, Offset{std::to_underlying(from.next)}}, keep));
  reader_.Assign(std::move(records), end);
  intake_.Start(stand_in_.positions);
  intake_.ImposeIds(std::move(mended_ids));
  page_end_ = end;
  return absl::OkStatus();
}

void LetterReplayer::OnCommitted(const Batch& batch, const Verdicts& verdicts) {
  const bool took_last =
      verdicts.size() > 0 && After(batch.record(verdicts.size() - 1).offset) >= *page_end_;
  intake_.lane(0).Release(verdicts.size(), verdicts.is_whole());
  if (took_last || (intake_.empty() && intake_.is_caught_up())) Reset();
}

void LetterReplayer::Redirect(const Batch& batch, const Verdicts& verdicts,
                              LedgerUpdate& update) const {
  if (update.moves.empty()) return;
  const Position reached = update.moves[0].to;
  update.moves[0] = {stored_.next, AfterReplay(stored_, reached)};

  const auto stored_at = [this](Offset offset) -> const DeadLetter& {
    const auto offset_of = [](const Letter& old) { return old.stored.offset; };
    return std::ranges::lower_bound(page_, offset, {}, offset_of)->stored;
  };
  for (size_t i = 0; i < verdicts.size(); ++i) {
    const Offset offset = batch.record(i).offset;
    if (verdicts[i] != Verdict::kRejected)
      update.dropped_letters.push_back({reached.partition, offset, reached.topic_id});
    // The sink then has something that the topic does not, which `verify` must know.
    if (SpendsId(verdicts[i]) && stored_at(offset).FindMendedHeader())
      update.moves[0].to.replays.rounds += ReplayQueue::kMendedRounds;
  }
  // A letter's age tells whether a later copy may have been forgotten.
  for (DeadLetter& letter : update.letters) {
    letter.rejected_ms = stored_at(letter.offset).rejected_ms;
    letter.packed_headers = stored_at(letter.offset).packed_headers;
    // The next mend would otherwise get the ID that this value has.
    if (letter.FindMendedHeader()) letter.fingerprint = stored_at(letter.offset).fingerprint;
  }
}

}  // namespace oncesink
