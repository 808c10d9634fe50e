#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace oncesink::config {

// A config's JSON as it was written: in order, with repeated keys, and numbers as text.
struct Node {
  enum class Kind { kNull, kBool, kNumber, kString, kList, kObject };

  Kind kind = Kind::kNull;
  std::string key;   // Its name in the object around it.
  std::string text;  // A scalar's value.
  std::vector<Node> children;

  bool is_container() const { return kind == Kind::kList || kind == Kind::kObject; }
  // Returns the first member of that name. One that is null counts as left out.
  const Node* Find(std::string_view name) const;
};

// Takes comments, a byte order mark and CRLF. An error gives the line and column, and never the
// text there, which may be a password.
absl::StatusOr<Node> ParseJson(std::string_view text);

// Writes it on one line.
std::string ToJson(const Node& node);

// Returns the whole of a file of at most 4 MiB.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path);

}  // namespace oncesink::config
