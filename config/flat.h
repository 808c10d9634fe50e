// A config as Kafka Connect's tools want it: one level of strings, with its secrets masked.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "config/exposure.h"
#include "config/node.h"

namespace oncesink::config {

using FlatConfig = std::vector<std::pair<std::string, std::string>>;

// Flattens and masks a config. References stay as they are written.
FlatConfig Show(const Node& written, const Exposure& exposure);

// Puts back what Show has masked or turned into text, where `sent` returns it. A secret is put back
// only while every address stays the same, or it could be sent to a server of the caller's.
// `exposure` is that of `stored`.
absl::StatusOr<Node> Restore(Node sent, const Node& stored, const Exposure& exposure);

}  // namespace oncesink::config
