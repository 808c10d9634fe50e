#pragma once

#include <map>
#include <string>
#include <vector>

#include "sinks/postgres/binding.h"

namespace oncesink::postgres_sink {

// By topic: an example of a write whose Kafka key was not the key of its row.
using MisleadingKeys = std::map<std::string, std::string, std::less<>>;

// The scalar in the field of that name, or else in the only one that matches ignoring case.
Value FieldLike(const Value& object, std::string_view name);

// What the selector picks for this column. For bytea, a whole key, value or header is its own
// bytes.
Value PickFor(const Column& column, const Selector& selector, const Record& record,
              Selector::Scratch& scratch);

// Fills a row's key columns, so that a delete finds the row that its write made, or is rejected.
// `picks` are by column. Failures are bad data. Used by one thread at a time.
class KeyFinder {
 public:
  KeyFinder(const Binding& binding, MisleadingKeys& misleading)
      : binding_(binding), misleading_(misleading), scratch_(binding.table.columns.size()) {}

  // Takes from the record's key what the value has left absent.
  absl::Status CompleteWrite(const Record& record, absl::Span<Value> picks) const;
  // Notes if a tombstone with this write's Kafka key would find another row than its own.
  void ObserveWrite(const Record& record, absl::Span<const Value> picks);
  // Returns whether one of the picks may be made up, which it is if there is no such row.
  absl::StatusOr<bool> FindDeleted(const Record& record, absl::Span<Value> picks);

 private:
  Value FromRecordKey(const Record& record, size_t column) const;
  Value GuessFromRecordKey(const Record& record, size_t column) const;
  absl::StatusOr<Value> FindDeleted(const Record& record, size_t column);
  bool FindsAnotherRow(const Value& guess, const Value& stored, size_t column);

  const Binding& binding_;
  MisleadingKeys& misleading_;
  std::vector<Selector::Scratch> scratch_;  // By column.
  int unusable_keys_ = 0;
};

}  // namespace oncesink::postgres_sink
