// The rows of a ledger in Kafka, or in a store of keys and values. They are a stored format: see
// docs/ledger.md.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "idempotency/ledger/ledger.h"

namespace oncesink::ledger_rows {

struct Row {
  std::string key;
  std::string value;
};

// A transactional ID that may be able to commit, and for which partitions.
struct Writer {
  std::string owner;
  std::vector<Partition> partitions;  // In order.
};

// Every claim that finds no ledger writes one of these. The first in the log is the ledger's.
Row Start(std::string_view unique, const IdRecipe& recipe, absl::Span<const Position> positions);
// Replaces the start's recipe.
Row Recipe(const IdRecipe& recipe);
Row PositionOf(const Ownership& stored);
std::string PositionKey(const Partition& partition);
absl::StatusOr<Ownership> ParsePosition(std::string_view key, std::string_view value);
Row WriterOf(std::string_view id, const Writer& writer);
std::string WriterKey(std::string_view id);

std::string ChunkKey(const ChunkRef& chunk);
absl::StatusOr<ChunkRef> ParseChunkKey(std::string_view key);

// What those rows, chunks apart, add up to.
class State {
 public:
  // Takes the rows in the order of the log. An erased one has no value.
  absl::Status Apply(std::string_view key, std::optional<std::string_view> value);

  absl::StatusOr<std::optional<LedgerState>> Ledger() const;
  const std::map<std::string, Writer>& writers() const { return writers_; }

 private:
  bool started_ = false;
  std::optional<IdRecipe> recipe_;
  std::map<Partition, Ownership> partitions_;
  std::map<std::string, Writer> writers_;
};

}  // namespace oncesink::ledger_rows
