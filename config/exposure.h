// What each option declares about showing its value. What declares nothing is hidden.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/secrets.h"
#include "config/node.h"

namespace oncesink::config {

enum class Visibility {
  kUndeclared,  // Treated as kHidden.
  kPlain,
  kHidden,  // It may be a secret. The API hides it, and so does its sink where a server echoes it.
  kSecret,  // It is also masked in every message of the worker.
};

// A stretch of a value that is not shown.
struct HiddenPart {
  std::string_view text;
  Visibility visibility = Visibility::kHidden;
};

// Stands for each byte of a reference or a hole, in the text that `find_hidden` gets.
inline constexpr char kBlank = '\1';

// Says how much of one option's value may be shown.
struct Exposure {
  // Returns what an object declares for the key at that dotted path.
  Exposure Member(std::string_view path) const;
  // Returns what to hide of one written value, in order. The parts point into `written`.
  std::vector<HiddenPart> HiddenIn(std::string_view written) const;
  bool is_declared() const { return visibility != Visibility::kUndeclared || members; }

  Visibility visibility = Visibility::kUndeclared;
  // It says where secrets are sent. They must be given again when it changes.
  bool is_address = false;
  bool is_list = false;    // Of values that each have this exposure.
  bool has_holes = false;  // So {{selector}} is shown, as a reference is.
  bool is_json = false;    // One value, whose fields are not keys of the config.
  // If set, only these parts of a value are hidden.
  std::function<std::vector<HiddenPart>(std::string_view)> find_hidden;
  std::function<Exposure(std::string_view)> members;
};

// Returns the object or list that a string holds, where a value with that exposure is read as one.
std::optional<Node> JsonIn(const Node& node, const Exposure& exposure);

// Returns "path.key". Either may be empty.
std::string JoinPath(std::string_view path, std::string_view key);

// Returns the node at `path` of a config that has the exposure `root`, with kMask for what is
// hidden.
Node Masked(Node node, const Exposure& root, const std::string& path);

// Has Redact mask the secrets that are written out in a value.
void RememberSecrets(const Node& written, const Exposure& exposure);

// Looks at a word of a value, with the text on both sides of it.
using WordTest = bool (*)(std::string_view before, std::string_view word, std::string_view after);

// Returns the masks for a server's answers: all that is hidden of a valid config, and each word of
// that, except those that `is_spared`. References are resolved.
Masks MasksFor(const Node& written, const Exposure& exposure, WordTest is_spared = nullptr);

}  // namespace oncesink::config
