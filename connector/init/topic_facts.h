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
  int64_t true_copies = 0;   // These two count the records that repeat an earlier one's value here,
  int64_t other_bodies = 0;  // with the same body and with another.
  bool may_be_id = true;     // It is always a string or a whole number.
  std::optional<double> largest_bare_number;
};

// Returns whether its name says so, as eventId and event.id do.
bool IsNamedForMessage(const FieldFacts& field);

// A field that may identify a message.
struct IdCandidate {
  const FieldFacts* field = nullptr;
  // Its name or its copies show that it is of a message. Otherwise it may be that of an order, say,
  // whose later changes would be dropped.
  bool is_of_message = false;
};

// What a sample has shown of a topic.
class TopicFacts {
 public:
  void Observe(const Arrival& arrival);

  // Returns the best first. `subject` is the name of what the topic is about.
  std::vector<IdCandidate> IdCandidates(std::string_view subject) const;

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
