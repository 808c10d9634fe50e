#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace oncesink {

// Returns the text of a file under google/type/ or confluent/. Confluent's registry expects every
// client to have those, and leaves them out of a schema's references.
std::optional<std::string> StandardProtobufImport(std::string_view name);

}  // namespace oncesink
