#include "config/exposure.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "config/reference.h"

namespace oncesink::config {
namespace {

// The text, with kBlank over each reference and hole.
std::string Blanked(std::string_view written, bool has_holes) {
  std::string text(written);
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = written.substr(at);
    std::string_view closer;
    if (rest.starts_with("$${")) {
      at += 2;
    } else if (rest.starts_with("${env:") || rest.starts_with("${file:") ||
               rest.starts_with("${properties:")) {
      closer = "}";
    } else if (has_holes && rest.starts_with("{{") && !rest.starts_with("{{{")) {
      closer = "}}";
    }
    if (closer.empty()) continue;
    const size_t close = rest.find(closer);
    if (close == std::string_view::npos) break;
    std::fill_n(&text[at], close + closer.size(), kBlank);
    at += close + closer.size() - 1;
  }
  return text;
}

// Calls `visit` with each scalar that holds text, and its exposure. Returns whether one was
// changed.
template <typename Visit>
bool ForEachValue(Node& node, const Exposure& root, const std::string& path, const Visit& visit) {
  bool changed = false;
  for (Node& child : node.children)
    changed |= ForEachValue(child, root, JoinPath(path, child.key), visit);
  if (node.kind != Node::Kind::kString && node.kind != Node::Kind::kNumber) return changed;
  const Exposure exposure = root.Member(path);
  std::optional<Node> inner = JsonIn(node, exposure);
  if (!inner) return visit(node, exposure);
  changed = ForEachValue(*inner, root, path, visit);
  if (changed) node.text = ToJson(*inner);
  return changed;
}

}  // namespace

Exposure Exposure::Member(std::string_view path) const {
  if (path.empty() || is_json) return *this;
  return members ? members(path) : Exposure();
}

std::vector<HiddenPart> Exposure::HiddenIn(std::string_view written) const {
  if (visibility == Visibility::kPlain || IsReference(written)) return {};
  const std::string text = Blanked(written, has_holes);
  // What stands beside a reference, such as "Bearer ", is hidden but is no secret of its own.
  const auto visibility_of = [](const HiddenPart& part) {
    return part.text.contains(kBlank) ? Visibility::kHidden : part.visibility;
  };
  std::vector<HiddenPart> parts;
  for (const HiddenPart& part :
       find_hidden ? find_hidden(text) : std::vector<HiddenPart>{{text, visibility}}) {
    for (const std::string_view run : absl::StrSplit(part.text, kBlank, absl::SkipWhitespace()))
      parts.push_back({written.substr(run.data() - text.data(), run.size()), visibility_of(part)});
  }
  return parts;
}

std::optional<Node> JsonIn(const Node& node, const Exposure& exposure) {
  const std::string_view text = absl::StripLeadingAsciiWhitespace(node.text);
  const bool is_list = text.starts_with('[') && (exposure.is_list || exposure.is_json);
  if (!is_list && !(text.starts_with('{') && exposure.is_json)) return std::nullopt;
  absl::StatusOr<Node> parsed = ParseJson(text);
  if (!parsed.ok()) return std::nullopt;
  return *std::move(parsed);
}

std::string JoinPath(std::string_view path, std::string_view key) {
  return absl::StrCat(path, path.empty() || key.empty() ? "" : ".", key);
}

Node Masked(Node node, const Exposure& root, const std::string& path) {
  ForEachValue(node, root, path, [](Node& value, const Exposure& exposure) {
    const std::vector<HiddenPart> parts = exposure.HiddenIn(value.text);
    if (parts.empty()) return false;
    std::string shown;
    size_t copied = 0;
    for (const HiddenPart& part : parts) {
      const size_t start = part.text.data() - value.text.data();
      absl::StrAppend(&shown, std::string_view(value.text).substr(copied, start - copied), kMask);
      copied = start + part.text.size();
    }
    value.text = shown + value.text.substr(copied);
    value.kind = Node::Kind::kString;
    return true;
  });
  return node;
}

void RememberSecrets(const Node& written, const Exposure& exposure) {
  Node copy = written;
  ForEachValue(copy, exposure, "", [](const Node& value, const Exposure& own) {
    for (const HiddenPart& part : own.HiddenIn(value.text)) {
      if (part.visibility == Visibility::kSecret) RememberSecret(part.text, kMask);
    }
    return false;
  });
}

Masks MasksFor(const Node& written, const Exposure& exposure, WordTest is_spared) {
  Masks masks;
  Node copy = written;
  ForEachValue(copy, exposure, "", [&](const Node& value, const Exposure& own) {
    const std::string text = Resolve(value.text).value_or(value.text);
    const auto add = [&](std::string_view word) {
      const size_t start = word.data() - text.data();
      if (is_spared == nullptr || !is_spared(std::string_view(text).substr(0, start), word,
                                             std::string_view(text).substr(start + word.size())))
        masks.Add(word);
    };
    for (const HiddenPart& part : own.HiddenIn(text)) {
      // A server may quote only the token of "Token abc", or one cookie of several.
      const std::vector<std::string_view> words = absl::StrSplit(
          part.text, absl::ByAnyChar(" \t\r\n\"'<>{}()[]:;,=&/@?"), absl::SkipEmpty());
      std::ranges::for_each(words, add);
      if (is_spared != nullptr) continue;
      masks.Add(absl::StripAsciiWhitespace(part.text));
      // A server may quote it in JSON, and some escape a slash too.
      const std::string quoted = absl::StrReplaceAll(absl::StripAsciiWhitespace(part.text),
                                                     {{"\\", "\\\\"}, {"\"", "\\\""}});
      masks.Add(quoted);
      masks.Add(absl::StrReplaceAll(quoted, {{"/", "\\/"}}));
    }
    return false;
  });
  return masks;
}

}  // namespace oncesink::config
