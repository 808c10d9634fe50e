// What a record should have done to a store, and what the store holds, in one form that has no
// store's details. Values are hashes, so that they are small and compare alike in every store.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/bytes.h"
#include "idempotency/fingerprint.h"

namespace oncesink {

// One change to one row, or one row as it was found. A row may also be a key of Redis, or a record
// of a topic.
struct Effect {
  enum class Kind : uint8_t {
    kPut,          // It makes the row or sets these cells. With no key it adds a row.
    kPutIfAbsent,  // It leaves an existing row alone.
    kUpdate,       // It sets these cells if the row exists.
    kDelete,
    kChildRow,  // It belongs to the effect before it, or if it was found, to the row with its key.
    kOpaque,    // It does something to the row that cannot be compared.
  };

  struct Cell {
    uint64_t column = 0;
    uint64_t hash = 0;  // It is 0 for NULL, and for a field that is not there.
  };

  // A parent's effect has a cell of this column, with no hash, if it replaces that table's rows.
  static uint64_t ColumnForChildren(uint32_t table) { return kChildMark | table; }
  static bool IsForChildren(uint64_t column) { return (column & kChildMark) != 0; }
  static uint32_t ChildTableOf(uint64_t column) { return static_cast<uint32_t>(column); }

  // Makes this a new effect, and keeps its memory.
  void Reset(Kind new_kind, uint32_t new_table);
  void Pack(std::string& out) const;
  void Unpack(ByteReader& in);

  Kind kind = Kind::kPut;
  uint32_t table = 0;
  std::optional<Fingerprint> key;  // No other row of any table has the same.
  std::vector<Cell> cells;         // They are in the order of their columns.
  // A row with a higher one holds the effect back. They compare byte by byte.
  std::string version;
  bool keeps_version = false;     // It leaves the row's version as it is.
  bool may_be_held_back = false;  // It has a version whose order only the store knows.
  bool may_expire = false;        // The store may have removed the row since, by itself.
  // If positive, the store may remove it from so long after the record's timestamp.
  int64_t lifetime_ms = 0;

 private:
  static constexpr uint64_t kChildMark = uint64_t{1} << 63;
};

// For a store in which a delete keeps its version, and so holds back a later write with a lower
// one.
class DeletedVersions {
 public:
  // Takes each effect in its order. Returns whether an earlier delete holds it back.
  bool HoldBack(const Effect& effect);

 private:
  absl::flat_hash_map<Fingerprint, std::string> versions_;
};

// Returns a cell's hash, which is never 0, or a column for a field of this name.
uint64_t CellHash(std::string_view bytes);
inline uint64_t ColumnNamed(std::string_view name) { return CellHash(name) >> 1; }
Fingerprint RowKey(std::string_view bytes);

// Returns a version for a number. `digits` have no zero at either end, and the first has the place
// `magnitude`.
std::string VersionOfNumber(bool is_negative, int64_t magnitude, std::string_view digits);

}  // namespace oncesink
