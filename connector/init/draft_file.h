#pragma once

#include <map>
#include <string>
#include <vector>

#include "connector/json.h"

namespace oncesink::init {

// A worker's file with one connector, and comments above some of that connector's keys.
struct DraftFile {
  // `key` may be one that the connector lacks. Its comments then stand above `sink`.
  void Comment(const std::string& key, std::string_view line);
  std::string Text() const;

  Json kafka = Json::object();
  Json connector = Json::object();
  std::map<std::string, std::vector<std::string>> comments;
};

}  // namespace oncesink::init
