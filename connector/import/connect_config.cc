#include "connector/import/connect_config.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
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

// A backslash that starts no escape is dropped, as Java drops it.
std::string Unescape(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const bool is_escape = absl::ConsumePrefix(&text, "\\") && !text.empty();
    const size_t size = is_escape && text[0] == 'u' ? 5 : 1;
    std::string meaning;
    const bool is_known = is_escape && std::string_view("tnrfu").contains(text[0]) &&
                          absl::CUnescape(absl::StrCat("\\", text.substr(0, size)), &meaning);
    plain += is_known ? meaning : text.substr(0, 1);
    text.remove_prefix(std::min(is_known ? size : 1, text.size()));
  }
  return plain;
}

bool GoesOn(std::string_view line) {
  return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
}

absl::StatusOr<ConnectConfig> FromProperties(std::string_view text) {
  ConnectConfig keys;
  std::string entry;
  int number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (entry.empty() && (line.empty() || line[0] == '#' || line[0] == '!')) continue;
    entry += line.substr(0, line.size() - (GoesOn(line) ? 1 : 0));
    if (GoesOn(line)) continue;
    const size_t split = entry.find_first_of("=:");
    if (split == std::string::npos)
      return BadData("line ", number, ": is neither JSON nor key=value");
    const std::string_view whole = entry;
    keys[std::string(absl::StripAsciiWhitespace(whole.substr(0, split)))] =
        Unescape(absl::StripLeadingAsciiWhitespace(whole.substr(split + 1)));
    entry.clear();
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
  return is_properties ? FromProperties(text) : FromJson(text);
}

}  // namespace oncesink
