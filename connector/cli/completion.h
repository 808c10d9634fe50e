#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"

namespace oncesink::cli {

// What may follow one command.
struct CommandWords {
  std::string path;  // Such as "offsets reset". Empty for the program itself.
  std::vector<std::string> commands;
  std::vector<std::string> flags;  // With no dashes.
};

// Returns the script for bash, zsh or fish. `all` has each command before those inside it.
std::string CompletionScript(std::string_view shell, absl::Span<const CommandWords> all);

}  // namespace oncesink::cli
