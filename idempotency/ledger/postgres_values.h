// Turns a ledger's values into the parameters of statements, and result rows back into values.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "clients/postgres/connection.h"
#include "idempotency/ledger/ledger.h"

namespace oncesink::postgres_values {

// Makes one array parameter from a field of each item.
template <typename Items, typename Get>
postgres::Param Column(const Items& items, Get get) {
  using Field = std::remove_cvref_t<decltype(get(*items.begin()))>;
  constexpr bool kIsText = std::is_same_v<Field, std::string>;
  postgres::Array array(kIsText ? postgres::oid::kText : postgres::oid::kInt8);
  for (const auto& item : items) {
    if constexpr (kIsText) {
      array.Add(get(item));
    } else {
      array.AddInt(static_cast<int64_t>(get(item)));
    }
  }
  return std::move(array).Finish();
}

postgres::Param Topics(absl::Span<const Position> all);
postgres::Param Indexes(absl::Span<const Position> all);
postgres::Param Ids(absl::Span<const ChunkRef> chunks);
postgres::Param TableNames();
postgres::Param BytesParam(std::optional<std::string> bytes);
postgres::Params LetterParams(const postgres::Param& ledger, const LetterRef& letter);

// A position's columns are its topic, its partition, and then PositionFields.
const std::string& PositionColumns();
postgres::Params PositionParams(const postgres::Param& ledger, absl::Span<const Position> all);
// Returns the SQL that makes rows of those parameters, from $2 on.
const std::string& UnnestPositions();

// The row has a position's columns, the owner and the token.
absl::StatusOr<Ownership> OwnershipAt(const postgres::Rows& rows, int row);
// The row has the topic, the partition, the ID and the time.
ChunkRef ChunkAt(const postgres::Rows& rows, int row);
DeadLetter LetterAt(const postgres::Rows& rows, int row);

// Escapes all but ASCII, which every encoding of a database can hold.
std::string AsAscii(std::string_view text);

}  // namespace oncesink::postgres_values
