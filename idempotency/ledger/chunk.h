#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "base/partition.h"
#include "base/status.h"
#include "idempotency/fingerprint.h"

namespace oncesink {

// One ID that took effect in the sink.
struct Delivery {
  Fingerprint fingerprint;
  int64_t time_ms = 0;
  Offset offset{};

  friend bool operator==(const Delivery&, const Delivery&) = default;
};

enum class ChunkId : int64_t {};

// Names a chunk, without its IDs.
struct ChunkRef {
  ChunkId id{};
  Partition partition;
  int64_t committed_ms = 0;  // By the committer's wall clock.

  friend bool operator==(const ChunkRef&, const ChunkRef&) = default;
};

// The IDs that one commit, or several merged ones, delivered from one partition.
struct Chunk {
  ChunkRef ref;
  std::string packed;

  friend bool operator==(const Chunk&, const Chunk&) = default;
};

// This is a stored format: see docs/ledger.md.
std::string Pack(absl::Span<const Delivery> deliveries);
absl::StatusOr<std::vector<Delivery>> Unpack(const Chunk& chunk);

}  // namespace oncesink
