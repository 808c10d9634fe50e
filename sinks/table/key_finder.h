#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "sinks/table/mapping.h"

namespace oncesink::table {

// Appends a value as the store would hold it in that column.
using EncodeCell = std::function<absl::Status(size_t column, const Value& value, std::string& out)>;

// For each topic, this keeps an example of a write whose Kafka key was not the key of its row.
using MisleadingKeys = std::map<std::string, std::string, std::less<>>;

// Returns the scalar in the field of that name, or else in the only one that matches ignoring case.
Value FieldLike(const Value& object, std::string_view name);

// Returns what the selector picks for this column. A column of bytes takes a whole key, value or
// header as it is.
Value PickFor(const Column& column, const Selector& selector, const Record& record,
              Selector::Scratch& scratch);

// Fills a row's key columns, so that a delete finds the row that its write made, or is rejected.
// `picks` are by column. Failures are bad data. One thread at a time uses it.
class KeyFinder {
 public:
  KeyFinder(const Mapping& mapping, const transform::Lineage& lineage, MisleadingKeys& misleading,
            EncodeCell encode)
      : mapping_(mapping),
        lineage_(lineage),
        misleading_(misleading),
        encode_(std::move(encode)),
        scratch_(mapping.schema.columns.size()) {}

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
  absl::StatusOr<Value> IfShapedAlike(const Value& guess, const Record& record,
                                      size_t column) const;

  const Mapping& mapping_;
  const transform::Lineage& lineage_;
  MisleadingKeys& misleading_;
  const EncodeCell encode_;
  std::vector<Selector::Scratch> scratch_;  // By column.
  int unusable_keys_ = 0;
};

}  // namespace oncesink::table
