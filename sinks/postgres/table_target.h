#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "sinks/postgres/binding.h"
#include "sinks/postgres/key_finder.h"
#include "sinks/postgres/row.h"
#include "sinks/postgres/shapes.h"
#include "sinks/sink.h"

namespace oncesink::postgres_sink {

// Whether the config reads this field of the value for something other than a column of its name.
bool IsReadElsewhere(std::string_view field, const TableConfig& config);

// Makes rows of one table from records.
class TableTarget final : public Target {
 public:
  TableTarget(Binding binding, const SinkContext& context, MisleadingKeys& misleading_keys);

  const Binding& binding() const { return binding_; }
  bool HasColumnFor(std::string_view field) { return MatchOf(field).kind != Match::Kind::kUnknown; }

  bool Ignores(const Record& record) const override {
    return record.is_tombstone() && !binding_.deletes;
  }
  absl::Status Build(const Record& record, Row& row, Cells& cells) override;
  void ObserveReplaced(const Record& record) override;
  std::string KeyOf(const Row& row, const Cells& cells) const override;
  std::vector<Destination> Destinations() const override;
  void OnNewCommit() override;
  absl::StatusOr<std::string> Preview(const Record& record);

 private:
  // What a field's name means.
  struct Match {
    enum class Kind { kExact, kIgnoringCase, kAmbiguous, kUnused, kUnknown };
    Kind kind;
    uint32_t column = 0;
  };

  const Match& MatchOf(std::string_view field);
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

  const Binding binding_;
  const SinkContext& context_;
  Shapes shapes_;
  KeyFinder key_finder_;
  absl::flat_hash_map<std::string, Match> matches_;
  absl::flat_hash_set<std::string> warned_;
  size_t misses_examined_ = 0;

  // Of the record at hand, by column.
  std::vector<Value> picks_;
  std::vector<Selector::Scratch> scratch_;
  std::vector<uint32_t> present_;
};

}  // namespace oncesink::postgres_sink
