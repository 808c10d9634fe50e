#pragma once

#include "record/json.h"
#include "record/selector.h"

namespace oncesink {

// Replaces each string that these selectors pick with the JSON that it holds, so that later ones
// may reach into earlier ones. What is no string stays. It fails with bad data.
absl::Status ParseJsonFields(absl::Span<const Selector> fields, Record& record, Arena& arena,
                             JsonParser& json);

}  // namespace oncesink
