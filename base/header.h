#pragma once

#include <optional>
#include <string_view>

namespace oncesink {

// One header of a Kafka record. It owns no memory.
struct Header {
  std::string_view name;
  std::optional<std::string_view> value;
};

}  // namespace oncesink
