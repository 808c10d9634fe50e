#include "connector/errors/letter_copier.h"

#include <algorithm>

namespace oncesink {
namespace {

constexpr size_t kBytesPerCopy = 8 << 20;

}  // namespace

void LetterCopier::OnClaim(const Lease& lease) {
  fresh_.clear();
  cleared_.clear();
  owes_stored_ = std::ranges::any_of(lease.positions, &Position::has_uncopied);
}

void LetterCopier::OnCommit(const LedgerUpdate& update) {
  if (topic_ == nullptr) return;
  fresh_.append_range(update.letters);
  for (const LedgerUpdate::Move& move : update.moves) std::erase(cleared_, move.to.partition);
}

absl::Status LetterCopier::Settle(Lease& lease) {
  RETURN_IF_ERROR(owes_stored_ ? CopyStored(lease) : topic_->Copy(fresh_));
  owes_stored_ = false;
  fresh_.clear();
  for (Position& position : lease.positions) {
    if (position.has_uncopied()) cleared_.push_back(position.partition);
    position.uncopied_from = kNoOffset;
  }
  return absl::OkStatus();
}

absl::Status LetterCopier::CopyStored(const Lease& lease) {
  // Reading all letters is too dear to do at each retry of an outage.
  RETURN_IF_ERROR(topic_->Copy({}));
  std::vector<DeadLetter> letters;
  size_t bytes = 0;
  RETURN_IF_ERROR(ledger_.ForEachDeadLetter([&](const DeadLetter& letter) {
    const Position* position = lease.Find(letter.partition);
    if (position == nullptr || !position->has_uncopied() || letter.offset < position->uncopied_from)
      return absl::OkStatus();
    letters.push_back(letter);
    bytes += PackLetter(letter).size();
    if (bytes < kBytesPerCopy) return absl::OkStatus();
    bytes = 0;
    return topic_->Copy(std::exchange(letters, {}));
  }));
  return letters.empty() ? absl::OkStatus() : topic_->Copy(letters);
}

}  // namespace oncesink
