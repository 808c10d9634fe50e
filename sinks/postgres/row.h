// Records as Postgres will receive them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "base/bytes.h"
#include "clients/postgres/wire.h"
#include "record/record.h"
#include "sinks/postgres/codec.h"

namespace oncesink::postgres_sink {

// How much a row's effect depends on what is written around it.
enum class Order {
  kByKey,     // Only on earlier rows with its key.
  kInOrder,   // On any earlier row, but one statement may write several in order.
  kOneByOne,  // It needs a statement of its own.
};

// How a statement tells that a row found nothing to change, where that is an error.
enum class NoRows { kFine, kReturnsOrdinals, kAffectsNone };

// A way to COPY into one table.
struct CopyPlan {
  std::string sql;
  std::vector<uint32_t> columns;
  std::string line_mark;      // What precedes the line number in the context of an error.
  bool may_conflict = false;  // It stands in for an upsert, and fails where that would not.
};

// What a shape of a child table has beside the rest.
struct ChildShape {
  size_t place = 0;     // Among the config's children.
  bool clears = false;  // It removes a parent's rows. Otherwise it adds one.
  bool has_sequence = false;
  bool is_empty_for_new_parent = false;  // A foreign key makes sure that there are no rows yet.
  // The parent's cells of these columns follow as parameters, and say whether it was held back.
  std::vector<uint32_t> parent_columns;
  // It fails if another parent has a row that these would conflict with. It may be empty.
  std::string taken_sql;
};

// What all rows that do the same to the same columns share.
struct Shape {
  std::string sql;
  // These two take the same parameters, and may be empty.
  // It stands in for rows that a later one of this shape overwrites. They meet every constraint,
  // but do not each leave a version of the row, which every later update would have to pass.
  std::string overwritten_sql;
  // It returns the ordinals of the rows that a foreign key is likely to refuse.
  std::string orphans_sql;
  // The element type of each parameter, which is an array with one element a row. Empty for a
  // user's statement, which takes one row as text.
  std::vector<Oid> array_types;
  const CopyPlan* copy = nullptr;
  bool copy_is_faithful = false;  // COPY checks the very row that `sql` would.
  Order order = Order::kOneByOne;
  NoRows no_rows = NoRows::kFine;
  std::string no_rows_reason;
  bool linked = true;          // Its effect may depend on other tables.
  bool sortable = false;       // Sorting by key does no harm, and averts deadlocks.
  bool removes = false;        // It is a tombstone's.
  bool keeps_version = false;  // It compares its version with the row's, but does not store it.
  ChildShape child;
};

class Target;

// One encoded record. Its values are in the batch's Cells.
struct Row {
  // Returns the rows of the record's own table.
  absl::Span<const Row> own_rows() const { return is_group ? parts : absl::MakeConstSpan(this, 1); }
  absl::Span<const Row> child_rows() const { return is_group ? absl::Span<const Row>() : parts; }
  // Returns whether finding nothing to change may still have had an effect. An update of no row has
  // had none, but a user's statement, a trigger or the record's other rows may have.
  bool may_leave_trace() const { return is_joint || shape->order == Order::kOneByOne; }

  size_t index = 0;  // In the batch.
  Target* target = nullptr;
  const Shape* shape = nullptr;
  uint32_t first_cell = 0;
  uint32_t cell_count = 0;
  uint32_t parents_first_cell = 0;  // A child table's row has it.
  bool is_group = false;            // It has no cells, and stands for its parts.
  bool is_joint = false;            // Its record has other rows too.
  absl::Span<const Row> parts;
};

// The encoded values of one batch's rows. Each follows its size, as in a binary COPY.
class Cells {
 public:
  struct Cell {
    uint32_t column;
    int32_t size;  // -1 for NULL.
    size_t offset;
  };

  // Adds a cell to the row that was begun last.
  absl::Status Add(Row& row, uint32_t column, const Value& value, const SqlType& type,
                   const Encoding& encoding) {
    if (row.cell_count++ == 0) row.first_cell = static_cast<uint32_t>(cells_.size());
    bytes_.append("\xFF\xFF\xFF\xFF", kSizeBytes);
    Cell& cell = cells_.emplace_back(column, -1, bytes_.size());
    if (value.is_nullish()) return absl::OkStatus();
    absl::Status status = Encode(value, type, encoding, bytes_);
    cell.size = static_cast<int32_t>(bytes_.size() - cell.offset);
    StoreBigEndian(cell.size, bytes_.data() + cell.offset - kSizeBytes);
    return status;
  }

  absl::Span<const Cell> Of(const Row& row) const {
    return {cells_.data() + row.first_cell, row.cell_count};
  }
  std::optional<std::string_view> Bytes(const Cell& cell) const {
    if (cell.size < 0) return std::nullopt;
    return std::string_view(bytes_.data() + cell.offset, cell.size);
  }

  // Returns neighbouring cells of one row, each with its size.
  std::string_view Sized(const Cell& first, const Cell& last) const {
    return {bytes_.data() + first.offset - kSizeBytes,
            bytes_.data() + last.offset + std::max(last.size, 0)};
  }
  // Returns the cell of a child row's parent for that column, which it must have.
  const Cell& OfParent(const Row& child, uint32_t column) const {
    return *std::ranges::find(cells_.begin() + child.parents_first_cell, cells_.end(), column,
                              &Cell::column);
  }
  // The copies last until Clear.
  absl::Span<const Row> Keep(absl::Span<const Row> parts) { return parts_.CopyAll(parts); }
  size_t bytes_used() const { return bytes_.size() + parts_.bytes_used(); }
  void Clear() {
    parts_.Clear();
    cells_.clear();
    bytes_.clear();
  }

 private:
  static constexpr size_t kSizeBytes = 4;

  std::vector<Cell> cells_;
  std::string bytes_;
  Arena parts_;
};

// What a cell fills: a column, or a hole of a user's statement.
struct Destination {
  std::string label;  // As a reason names it.
  const SqlType* type = nullptr;
  bool binary = false;          // Its cells are in the binary form.
  bool absent_is_null = false;  // A new row that has no cell for it gets NULL.
};

// How the last writes to one table or statement have gone. Only the thread that commits uses it.
class History {
 public:
  // After a conflict, COPY rests for a number of commits that doubles while conflicts go on.
  bool copy_is_resting() const { return copy_rest_ > 0; }
  void OnCopyConflict() {
    copy_penalty_ = std::min(copy_penalty_ * 2, kLongestRest);
    copy_rest_ = copy_penalty_;
  }
  void OnCopySuccess() { copy_penalty_ = std::max(copy_penalty_ / 2, 1); }
  void OnNewBatch() { copy_rest_ = std::max(copy_rest_ - 1, 0); }

  double refused_share = 0;          // The server refused this share of the last batch's rows.
  bool copy_names_refusals = false;  // The last COPY that had a bad row gave its line.

 private:
  static constexpr int kLongestRest = 256;

  int copy_penalty_ = 1;
  int copy_rest_ = 0;
};

// Makes rows for a table, or for a user's statement. One thread at a time uses it.
class Target {
 public:
  explicit Target(History& history) : history_(history) {}
  virtual ~Target() = default;

  // Returns whether the config says to do nothing for this record.
  virtual bool Ignores(const Record& record) const = 0;
  // Gives `row` its shape and cells. Fails only with bad data.
  virtual absl::Status Build(const Record& record, Row& row, Cells& cells) = 0;
  // Takes a record that compaction has replaced, and that still shows how the topic is keyed.
  virtual void ObserveReplaced(const Record& /*record*/) {}
  // Returns bytes that are equal exactly for rows with the same key. It is empty if the row has
  // none.
  virtual std::string KeyOf(const Row& row, const Cells& cells) const = 0;
  // They are by Cell::column.
  virtual std::vector<Destination> Destinations() const { return {}; }
  // Returns what the operator should be told of the records since the last call.
  virtual std::vector<std::string> TakeWarnings() { return {}; }
  // This is as Sink::Preview.
  virtual absl::StatusOr<std::string> Preview(const Record& record) = 0;

  // No row or shape of an earlier batch is in use any more.
  virtual void OnNewBatch() {}

  History& history() const { return history_; }

 private:
  History& history_;
};

}  // namespace oncesink::postgres_sink
