#include "sinks/opensearch/note.h"

#include "base/bytes.h"
#include "sinks/planned/step_state.h"

namespace oncesink::opensearch_sink {
namespace {

constexpr uint64_t kPartitionNoteVersion = 1;

}  // namespace

absl::StatusOr<PartitionNote> PartitionNote::Unpack(std::string_view packed) {
  if (packed.empty()) return PartitionNote();
  ByteReader in(packed);
  if (in.Varint() != kPartitionNoteVersion)
    return NeedsOperator("the ledger's note of versions is of a later oncesink");
  // A braced list is evaluated in order.
  PartitionNote note = {std::string(in.Sized()), in.SignedVarint(), in.SignedVarint(),
                        std::string(in.Sized())};
  if (in.ok() && !in.has_more()) return note;
  return NeedsOperator("the ledger's note of versions is damaged; restore it");
}

std::string PartitionNote::Pack() const {
  std::string packed;
  AppendVarint(kPartitionNoteVersion, packed);
  AppendSized(first_topic_id, packed);
  AppendSignedVarint(last_version, packed);
  AppendSignedVarint(last_time_ms, packed);
  AppendSized(config_hash, packed);
  return packed;
}

absl::StatusOr<std::string> IdSuffixOf(const Position& position) {
  ASSIGN_OR_RETURN(const planned::StepState state, planned::StepState::Of(position, kStoreName));
  ASSIGN_OR_RETURN(const PartitionNote note, PartitionNote::Unpack(state.note));
  if (note.first_topic_id.empty() || note.first_topic_id == position.topic_id) return "";
  return "+" + position.topic_id;
}

}  // namespace oncesink::opensearch_sink
