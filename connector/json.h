#pragma once

#include <string>

#include "nlohmann/json.hpp"

namespace oncesink {

using Json = nlohmann::ordered_json;

// It never throws, whatever bytes the strings hold.
inline std::string Dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace oncesink
