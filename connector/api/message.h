#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/status.h"
#include "connector/json.h"

namespace oncesink::api {

inline constexpr size_t kMaxBodyBytes = 256 << 10;

// A request to the API, apart from the library that has received it.
struct Request {
  // It is empty if there is none. `name` is in lower case.
  std::string_view header(std::string_view name) const;
  // It is empty if the query has none.
  std::string Parameter(const std::string& name) const;
  // Reads a flag of the query.
  absl::StatusOr<bool> Flag(const std::string& name) const;

  std::string method;
  std::string path;  // Decoded, with no slash at its end.
  std::multimap<std::string, std::string> query;
  std::map<std::string, std::string, std::less<>> headers;
  std::string body;
  bool ends_with_slash = false;
};

// What the API answers.
struct Response {
  static Response Of(const Json& json, int status = 200) {
    return {status, "application/json", Dump(json)};
  }
  static Response Empty(int status) { return {status}; }
  // Makes an error in Kafka Connect's shape, with secrets masked.
  static Response Error(int status, std::string_view message);
  static Response Error(const absl::Status& failure);

  int status = 200;
  std::string content_type;
  std::string body;
  std::map<std::string, std::string> headers;
};

using Answer = absl::StatusOr<Response>;

}  // namespace oncesink::api
