// A look at a topic's newest records, for `check` and `init`.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "connector/config.h"
#include "connector/source/source.h"
#include "sinks/batch.h"

namespace oncesink::audit {

// Visits about the last 1,000 records, as a worker's stages leave them. It takes a few seconds at
// most.
absl::Status SampleTopics(const ConnectorConfig& config, Cluster& cluster,
                          absl::FunctionRef<void(const Arrival&)> visit);

// One number, string or boolean of a record.
struct SampledField {
  std::string selector;
  std::vector<std::string_view> names;  // They lead to it from the value, the key or the headers.
  Value value;
};

// Returns those that are not deep inside, nor in an array.
std::vector<SampledField> FieldsOf(const Record& record);

// Returns a name's letters and digits in lower case, which orderId and order_id have in common.
std::string LettersOf(std::string_view name);

// Returns a warning if no recent record has the dedup.id, or if most share it with another message.
// Otherwise it is empty.
absl::StatusOr<std::string> WarnOfWrongId(const ConnectorConfig& config, Cluster& cluster);

}  // namespace oncesink::audit
