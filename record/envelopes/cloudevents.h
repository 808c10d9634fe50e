#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "record/json.h"
#include "record/record.h"

namespace oncesink::cloudevents {

// Returns whether the value is a whole event in JSON, or else only its data.
bool IsStructured(const Record& record);
// Returns whether the headers say that the data is not JSON.
bool HasOtherData(const Record& record);

// Makes the decoded record's value the event's data. It fails with bad data.
absl::Status Open(Record& record, Arena& arena, JsonParser& json);

}  // namespace oncesink::cloudevents
