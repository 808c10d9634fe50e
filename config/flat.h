// A config as Kafka Connect's tools want it: one level of strings, with its secrets masked.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "config/node.h"

namespace oncesink::config {

using FlatConfig = std::vector<std::pair<std::string, std::string>>;

// References stay as they are written.
FlatConfig Show(const Node& written);

// Whether a key's whole value is a secret.
bool IsSecretKey(std::string_view key);

// Has the secrets that are written out in the config masked in every message.
void RememberSecrets(const Node& written);

// Puts back what Show has masked or turned into text, where `sent` returns it. A secret is put back
// only while every address stays the same, or it could be sent to a server of the caller's.
absl::StatusOr<Node> Restore(Node sent, const Node& stored);

}  // namespace oncesink::config
