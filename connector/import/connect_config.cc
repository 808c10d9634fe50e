#include "connector/import/connect_config.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "config/node.h"

namespace oncesink {
namespace {

using config::Node;

absl::StatusOr<ConnectConfig> FromJson(std::string_view text) {
  ASSIGN_OR_RETURN(const Node root, config::ParseJson(text));
  if (root.kind != Node::Kind::kObject)
    return BadData("must hold one connector's config, as a JSON object");
  const Node* inner = root.Find("config");
  ConnectConfig keys;
  if (const Node* name = root.Find("name")) keys["name"] = name->text;
  for (const Node& member : (inner != nullptr ? *inner : root).children) {
    if (member.is_container())
      return BadData(member.key, ": must be a string, as every value of Connect's is");
    if (member.kind != Node::Kind::kNull) keys[member.key] = member.text;
  }
  return keys;
}

}  // namespace

absl::StatusOr<ConnectConfig> ParseConnectConfig(std::string_view text) {
  text = absl::StripPrefix(text, "\xEF\xBB\xBF");
  const std::string_view start = absl::StripLeadingAsciiWhitespace(text).substr(0, 1);
  const bool is_properties = !start.empty() &&
                             (absl::ascii_isalpha(start[0]) || start == "#" || start == "!") &&
                             !text.contains('\0');
  return is_properties ? config::ParseProperties(text) : FromJson(text);
}

}  // namespace oncesink
