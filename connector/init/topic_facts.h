#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sinks/batch.h"

namespace oncesink::init {

// What a sample has shown of one field.
struct FieldFacts {
  bool is_in_value() const { return selector.starts_with("value"); }

  std::string selector;
  std::vector<std::string> names;  // They lead to it.
  int64_t records = 0;
  // By the hash of each of its values: that of the first record's body.
  absl::flat_hash_map<size_t, size_t> bodies;
  int64_t other_bodies = 0;  // So many records repeat an earlier one's value, with another body.
  bool may_be_id = true;     // It is always a string or a whole number.
  std::optional<double> largest_bare_number;
};

// Returns whether its name says so, as eventId and event.id do.
bool IsNamedForMessage(const FieldFacts& field);

// What a sample has shown of a topic.
class TopicFacts {
 public:
  void Observe(const Arrival& arrival);

  // Returns the fields that may identify a message, with the best first. `subject` is the name of
  // what the topic is about.
  std::vector<const FieldFacts*> IdCandidates(std::string_view subject) const;
  // Returns whether records have Kafka keys, and no part of those has the field's values.
  bool HasOtherKeysThan(const FieldFacts& field) const;

  int64_t records = 0;  // It leaves out tombstones, and records that do not decode.
  int64_t objects = 0;
  int64_t with_key = 0;
  int64_t change_events = 0;
  int64_t cloud_events = 0;
  std::string first_problem;
  std::vector<FieldFacts> fields;
  std::vector<std::string> own_names;  // They are of the value's own fields, whatever those hold.

 private:
  absl::flat_hash_map<std::string, size_t> place_of_;
};

}  // namespace oncesink::init
