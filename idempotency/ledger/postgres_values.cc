#include "idempotency/ledger/postgres_values.h"

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "idempotency/ledger/postgres_schema.h"

namespace oncesink::postgres_values {
namespace {

using postgres::Array;
using postgres::IntParam;
using postgres::Params;
using postgres::Rows;
using postgres::TextParam;
namespace oid = postgres::oid;

postgres::Param FieldParam(const PositionField& field, absl::Span<const Position> all) {
  if (field.is_number()) return Column(all, field.get_number);
  Array array(field.type == PositionField::Type::kText ? oid::kText : oid::kBytea);
  for (const Position& position : all) array.Add(field.get_bytes(position));
  return std::move(array).Finish();
}

Partition PartitionAt(const Rows& rows, int row) {
  return {rows.String(row, 0), static_cast<int32_t>(rows.Int(row, 1))};
}

}  // namespace

postgres::Param Topics(absl::Span<const Position> all) {
  return Column(all, [](const Position& p) { return p.partition.topic; });
}

postgres::Param Indexes(absl::Span<const Position> all) {
  return Column(all, [](const Position& p) { return p.partition.index; });
}

postgres::Param Ids(absl::Span<const ChunkRef> chunks) {
  return Column(chunks, [](const ChunkRef& chunk) { return chunk.id; });
}

postgres::Param TableNames() {
  return Column(kPostgresLedgerTables, [](std::string_view name) { return std::string(name); });
}

const std::string& PositionColumns() {
  static const absl::NoDestructor<std::string> columns([] {
    std::string names = "topic, partition";
    for (const PositionField& field : PositionFields()) absl::StrAppend(&names, ", ", field.name);
    return names;
  }());
  return *columns;
}

const std::string& UnnestPositions() {
  static const absl::NoDestructor<std::string> sql([] {
    std::string arrays = "unnest($2::text[], $3::int8[]";
    int number = 3;
    for (const PositionField& field : PositionFields()) {
      absl::StrAppend(&arrays, ", $", ++number,
                      "::", field.is_number() ? "int8" : PostgresTypeOf(field), "[]");
    }
    return arrays + ")";
  }());
  return *sql;
}

Params PositionParams(const postgres::Param& ledger, absl::Span<const Position> all) {
  Params params = {ledger, Topics(all), Indexes(all)};
  for (const PositionField& field : PositionFields()) params.push_back(FieldParam(field, all));
  return params;
}

absl::StatusOr<Ownership> OwnershipAt(const Rows& rows, int row) {
  Position position = {PartitionAt(rows, row)};
  int column = 2;
  for (const PositionField& field : PositionFields()) {
    const bool is_sound = field.is_number() ? field.set_number(position, rows.Int(row, column))
                                            : field.set_bytes(position, rows.String(row, column));
    if (!is_sound)
      return NeedsOperator("the ledger's row for ", position.partition,
                           " is damaged; restore it from a backup");
    ++column;
  }
  return Ownership{std::move(position), rows.String(row, column), rows.String(row, column + 1)};
}

ChunkRef ChunkAt(const Rows& rows, int row) {
  return {ChunkId{rows.Int(row, 2)}, PartitionAt(rows, row), rows.Int(row, 3)};
}

DeadLetter LetterAt(const Rows& rows, int row) {
  return {
      .partition = PartitionAt(rows, row),
      .topic_id = rows.String(row, 3),
      .offset = Offset{rows.Int(row, 2)},
      .timestamp_ms = rows.Int(row, 4),
      .key = std::optional<std::string>(rows.NullableBytes(row, 5)),
      .value = std::optional<std::string>(rows.NullableBytes(row, 6)),
      .packed_headers = rows.String(row, 7),
      .fingerprint = rows.NullableBytes(row, 8).transform(Fingerprint::From),
      .reason = rows.String(row, 9),
      .rejected_ms = rows.Int(row, 10),
  };
}

Params LetterParams(const postgres::Param& ledger, const LetterRef& letter) {
  return {ledger, TextParam(letter.partition.topic), IntParam(letter.partition.index),
          IntParam(std::to_underlying(letter.offset)), TextParam(letter.topic_id)};
}

postgres::Param BytesParam(std::optional<std::string> bytes) { return {std::move(bytes), true}; }

std::string AsAscii(std::string_view text) {
  std::string ascii;
  for (const char c : text) {
    if (absl::ascii_isascii(c)) {
      ascii += c;
    } else {
      absl::StrAppendFormat(&ascii, "\\x%02x", static_cast<uint8_t>(c));
    }
  }
  return ascii;
}

}  // namespace oncesink::postgres_values
