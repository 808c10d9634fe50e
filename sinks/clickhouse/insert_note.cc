#include "sinks/clickhouse/insert_note.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/hash.h"

namespace oncesink::clickhouse_sink {
namespace {

constexpr uint64_t kInsertNoteVersion = 1;

}  // namespace

std::string PackNotes(absl::Span<const InsertNote> notes) {
  std::string packed;
  AppendVarint(kInsertNoteVersion, packed);
  for (const InsertNote& note : notes) {
    AppendSized(note.step, packed);
    AppendVarint(note.number, packed);
    AppendVarint(note.partitions, packed);
    AppendSignedVarint(note.planned_at_s, packed);
    AppendSized(note.name_hash, packed);
    AppendSized(note.content_hash, packed);
    AppendVarint(note.marks.size(), packed);
    for (const InsertNote::Mark& mark : note.marks) {
      AppendSized(mark.identity_hash, packed);
      AppendSignedVarint(mark.part_counter, packed);
      AppendSignedVarint(mark.window, packed);
    }
  }
  return packed;
}

absl::StatusOr<std::vector<InsertNote>> UnpackNotes(std::string_view packed) {
  std::vector<InsertNote> notes;
  if (packed.empty()) return notes;
  ByteReader in(packed);
  if (in.Varint() != kInsertNoteVersion)
    return NeedsOperator("the ledger's note of an insert is of a later oncesink");
  while (in.has_more()) {
    // A braced list is evaluated in order.
    InsertNote note = {std::string(in.Sized()),
                       static_cast<uint32_t>(in.Varint()),
                       static_cast<uint32_t>(in.Varint()),
                       in.SignedVarint(),
                       std::string(in.Sized()),
                       std::string(in.Sized())};
    for (uint64_t left = in.Varint(); left > 0 && in.ok(); --left)
      note.marks.push_back({std::string(in.Sized()), in.SignedVarint(), in.SignedVarint()});
    notes.push_back(std::move(note));
  }
  if (in.ok()) return notes;
  return NeedsOperator("the ledger's note of an insert is damaged; restore it");
}

std::vector<InsertNote::Mark> MarksOf(const Reach& reach) {
  std::vector<InsertNote::Mark> marks;
  for (const TableInfo& table : reach.all) {
    if (table.keeps_parts())
      marks.push_back({ShortHash(table.identity), table.part_counter, table.window});
  }
  return marks;
}

// Only half of a window counts, since others go on writing while the repeat is on its way.
Memory MemoryOf(const InsertNote& note, const Reach& now, absl::Time time) {
  bool may_have_landed = false;
  for (const TableInfo& table : now.all) {
    if (!table.keeps_parts()) continue;
    const auto mark =
        std::ranges::find(note.marks, ShortHash(table.identity), &InsertNote::Mark::identity_hash);
    // A replica that lags shows neither the rows nor the parts.
    if (table.is_empty && !table.is_replicated()) continue;
    // A table that has been made since may have been given the rows, and has none of their tokens.
    if (mark == note.marks.end()) return Memory::kMaybeForgotten;
    const int64_t parts = table.part_counter - mark->part_counter;
    if (parts < 0 || parts > std::min(table.window, mark->window) / 2 ||
        time - absl::FromUnixSeconds(note.planned_at_s) > table.window_time / 2)
      return Memory::kMaybeForgotten;
    may_have_landed |= parts > 0 || table.is_replicated();
  }
  return may_have_landed ? Memory::kRemembered : Memory::kNothingLanded;
}

}  // namespace oncesink::clickhouse_sink
