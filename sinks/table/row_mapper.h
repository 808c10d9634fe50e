#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "sinks/context.h"
#include "sinks/table/key_finder.h"
#include "sinks/table/mapping.h"

namespace oncesink::table {

// What a record does to its table.
enum class Action {
  kWrite,
  // It is a write that `version` may hold back, but that leaves no version of its own in the row.
  kSnapshot,
  kTombstone,
  // It is a tombstone whose key may be made up, so it must fail unless it finds its row.
  kDoubtfulTombstone,
};

// Returns whether the config reads this field of the value for something other than a column of its
// name.
bool IsReadElsewhere(std::string_view field, const TableConfig& config);

// Decides which part of a record fills which column of one table. It does no I/O, and each failure
// is bad data. One thread at a time uses it.
class RowMapper {
 public:
  // All that is passed by reference must outlive the mapper.
  RowMapper(const Mapping& mapping, const SinkContext& context, MisleadingKeys& misleading_keys,
            EncodeCell encode);

  // Returns whether the config says to do nothing for this record.
  bool Ignores(const Record& record) const { return record.is_tombstone() && !mapping_.deletes; }
  bool HasColumnFor(std::string_view field) { return MatchOf(field).kind != Match::Kind::kUnknown; }

  // Fills values() from the record.
  absl::StatusOr<Action> Map(const Record& record);
  // Returns the values of the record that was mapped last, by column and not yet converted. An
  // absent one leaves its column alone, and a null clears it.
  absl::Span<const Value> values() const { return picks_; }
  // Says what the record that was mapped last does, for people.
  std::string Preview(const Record& record) const;

  // These two learn how the topic is keyed: from the record that was mapped last, once its values
  // are converted, and from one that compaction has replaced.
  void ObserveConverted(const Record& record);
  void ObserveReplaced(const Record& record);

  // Returns what the operator should be told of the records since the last call. They are true only
  // if the schema still is.
  std::vector<std::string> TakeWarnings() { return std::exchange(warnings_, {}); }

 private:
  // What a field's name means.
  struct Match {
    enum class Kind { kExact, kIgnoringCase, kAmbiguous, kUnused, kUnknown };
    Kind kind;
    uint32_t column = 0;
  };

  const Match& MatchOf(std::string_view field);
  Match MatchAt(size_t place, std::string_view field);
  absl::Status PickFields(const Value& object);
  absl::Status PickIgnoringCase(const Value& field, const Match& match);
  absl::Status OnUnknown(const Value& field);
  std::string NearMatch(std::string_view field) const;
  absl::Status PickSelected(const Record& record);
  void WarnOfMisspelling(const Selector& selector, size_t column, const Record& record);
  absl::StatusOr<Action> PickForWrite(const Record& record);
  absl::StatusOr<Action> PickForDelete(const Record& record);
  void PickSoftDelete(const Record& record);
  absl::Status CheckIsMapped(const Record& record) const;

  const Mapping& mapping_;
  const SinkContext& context_;
  KeyFinder key_finder_;
  absl::flat_hash_map<std::string, Match> matches_;
  std::vector<std::optional<std::pair<std::string, Match>>> last_fields_;
  absl::flat_hash_set<std::string> warned_;
  std::vector<std::string> warnings_;
  size_t misses_examined_ = 0;

  // These two are of the record at hand, by column.
  std::vector<Value> picks_;
  std::vector<Selector::Scratch> scratch_;
};

}  // namespace oncesink::table
