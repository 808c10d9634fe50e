#include "idempotency/ledger/rows.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"
#include "base/text.h"
#include "idempotency/ledger/position_fields.h"

namespace oncesink::ledger_rows {
namespace {

constexpr std::string_view kStart = "start ";
constexpr std::string_view kRecipe = "recipe";
constexpr std::string_view kPosition = "position ";
constexpr std::string_view kWriter = "writer ";

absl::Status Damaged(std::string_view key) {
  return NeedsOperator("the row ", Quoted(key), " is damaged");
}

void Append(const IdRecipe& recipe, std::string& out) {
  AppendSized(recipe.scope, out);
  AppendSized(recipe.id_hash, out);
}

void Append(const Partition& partition, std::string& out) {
  AppendSized(partition.topic, out);
  AppendSignedVarint(partition.index, out);
}

void Append(const Position& position, std::string& out) {
  Append(position.partition, out);
  for (const PositionField& field : PositionFields()) {
    if (field.is_number()) {
      AppendSignedVarint(field.get_number(position), out);
    } else {
      AppendSized(field.get_bytes(position), out);
    }
  }
}

// A braced list is evaluated in order.

IdRecipe ReadRecipe(ByteReader& in) { return {std::string(in.Sized()), std::string(in.Sized())}; }

Partition ReadPartition(ByteReader& in) {
  return {std::string(in.Sized()), static_cast<int32_t>(in.SignedVarint())};
}

Position ReadPosition(ByteReader& in) {
  Position position = {ReadPartition(in)};
  for (const PositionField& field : PositionFields()) {
    const bool is_sound = field.is_number() ? field.set_number(position, in.SignedVarint())
                                            : field.set_bytes(position, in.Sized());
    if (!is_sound) in.Fail();
  }
  return position;
}

}  // namespace

Row Start(std::string_view unique, const IdRecipe& recipe, absl::Span<const Position> positions) {
  Row row = {absl::StrCat(kStart, unique)};
  Append(recipe, row.value);
  for (const Position& position : positions) Append(position, row.value);
  return row;
}

Row Recipe(const IdRecipe& recipe) {
  Row row = {std::string(kRecipe)};
  Append(recipe, row.value);
  return row;
}

std::string PositionKey(const Partition& partition) { return absl::StrCat(kPosition, partition); }

absl::StatusOr<Ownership> ParsePosition(std::string_view key, std::string_view value) {
  ByteReader in(value);
  Ownership stored = {ReadPosition(in), std::string(in.Sized()), std::string(in.Sized())};
  if (!in.ok() || in.has_more()) return Damaged(key);
  return stored;
}

Row PositionOf(const Ownership& stored) {
  Row row = {PositionKey(stored.position.partition)};
  Append(stored.position, row.value);
  AppendSized(stored.owner, row.value);
  AppendSized(stored.token, row.value);
  return row;
}

std::string WriterKey(std::string_view id) { return absl::StrCat(kWriter, id); }

Row WriterOf(std::string_view id, const Writer& writer) {
  Row row = {WriterKey(id)};
  AppendSized(writer.owner, row.value);
  for (const Partition& partition : writer.partitions) Append(partition, row.value);
  return row;
}

std::string ChunkKey(const ChunkRef& chunk) {
  return absl::StrCat(chunk.partition, ":", chunk.id, ":", chunk.committed_ms);
}

absl::StatusOr<ChunkRef> ParseChunkKey(std::string_view key) {
  const std::vector<std::string_view> parts = absl::StrSplit(key, ':');
  ChunkRef chunk = {.partition = {std::string(parts[0])}};
  int64_t id = 0;
  if (parts.size() != 4 || !absl::SimpleAtoi(parts[1], &chunk.partition.index) ||
      !absl::SimpleAtoi(parts[2], &id) || !absl::SimpleAtoi(parts[3], &chunk.committed_ms))
    return Damaged(key);
  chunk.id = ChunkId{id};
  return chunk;
}

absl::Status State::Apply(std::string_view key, std::optional<std::string_view> value) {
  ByteReader in(value.value_or(""));
  if (std::string_view id = key; absl::ConsumePrefix(&id, kWriter)) {
    writers_.erase(std::string(id));
    if (!value) return absl::OkStatus();
    Writer& writer = writers_[std::string(id)] = {std::string(in.Sized())};
    while (in.has_more()) writer.partitions.push_back(ReadPartition(in));
  } else if (key.starts_with(kPosition)) {
    ASSIGN_OR_RETURN(const Ownership stored, ParsePosition(key, in.Rest()));
    partitions_[stored.position.partition] = stored;
  } else if (key == kRecipe) {
    recipe_ = ReadRecipe(in);
  } else if (key.starts_with(kStart)) {
    if (std::exchange(started_, true)) return absl::OkStatus();
    recipe_ = ReadRecipe(in);
    while (in.has_more()) {
      const Position position = ReadPosition(in);
      partitions_.try_emplace(position.partition, position);
    }
  }
  return in.ok() && !in.has_more() ? absl::OkStatus() : Damaged(key);
}

absl::StatusOr<std::optional<LedgerState>> State::Ledger() const {
  if (!started_ && partitions_.empty()) return std::nullopt;
  if (!started_) {
    return NeedsOperator(
        "its first records have been deleted, and remembered IDs perhaps with them. To begin anew, "
        "delete the topic and set the connector's start key");
  }
  LedgerState state = {*recipe_};
  for (const auto& [partition, stored] : partitions_) state.partitions.push_back(stored);
  return state;
}

}  // namespace oncesink::ledger_rows
