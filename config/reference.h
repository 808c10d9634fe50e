#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "config/allowance.h"
#include "config/node.h"

namespace oncesink::config {

// Fills in each ${env:NAME}, ${file:PATH} and ${properties:PATH:KEY}, and has their values masked
// in every message.
// "$${" stands for a plain "${". With no `allowance`, any reference is allowed.
absl::StatusOr<std::string> Resolve(std::string_view written, const Allowance* allowance = nullptr);

// Returns a warning for each file or variable of a valid config whose value holds a reference
// itself. That one stays plain text, which its writer hardly meant.
std::vector<std::string> FindNestedReferences(const Node& written, const std::string& path = "");

// Returns whether the text is one reference and nothing else.
inline bool IsReference(std::string_view written) {
  return written.starts_with("${") && written.find('}') == written.size() - 1;
}

// A string that is resolved anew at each use, so that a reconnect sees a rotated password.
struct Deferred {
  std::string written;

  absl::StatusOr<std::string> Get() const {
    absl::StatusOr<std::string> value = Resolve(written);
    // It resolved at the start, so the file is only being replaced.
    if (!value.ok()) return Unavailable(value.status().message());
    return value;
  }
};

}  // namespace oncesink::config
