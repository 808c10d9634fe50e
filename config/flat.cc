#include "config/flat.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/secrets.h"
#include "config/reference.h"
#include "re2/re2.h"

namespace oncesink::config {
namespace {

using OnSecret = absl::FunctionRef<void(std::string_view)>;

std::string Join(std::string_view path, std::string_view key) {
  return absl::StrCat(path, path.empty() || key.empty() ? "" : ".", key);
}

// An object under one of these is a JSON template, whose fields are not keys.
bool IsTemplate(std::string_view path) {
  return path == "sink.body" || path == "sink.key" || path == "sink.value";
}

// And under these it is a list of one.
bool IsList(std::string_view path) {
  return path == "filter" || path == "sink.routes" || path == "sink.commands";
}

// The object or list that a string holds, if it does.
std::optional<Node> JsonIn(const Node& node) {
  const std::string_view text = absl::StripLeadingAsciiWhitespace(node.text);
  if (!text.starts_with('[') && !text.starts_with('{')) return std::nullopt;
  absl::StatusOr<Node> parsed = ParseJson(text);
  return parsed.ok() ? std::optional(*std::move(parsed)) : std::nullopt;
}

bool IsLeaf(const Node& node, std::string_view path) {
  return node.kind != Node::Kind::kObject || (node.children.empty() && !path.empty()) ||
         IsTemplate(path) || IsList(path);
}

// `Tree` is Node, or const Node.
template <typename Tree, typename Visit>
void ForEachLeaf(Tree& node, const std::string& path, const Visit& visit) {
  if (IsLeaf(node, path)) return visit(path, node);
  for (Tree& child : node.children) ForEachLeaf(child, Join(path, child.key), visit);
}

bool IsAddressKey(std::string_view key) {
  static constexpr LazyRE2 kAddress = {R"((?i)(^|[._])(ur[il]|proxy|servers|broker\.list)$)"};
  return RE2::PartialMatch(key, *kAddress);
}

// Replaces the last group of each match, unless it is a reference.
void MaskMatches(const RE2& pattern, std::string& text, OnSecret on_secret) {
  std::string_view rest = text;
  std::string masked;
  const char* copied_to = text.data();
  for (std::string_view secret; RE2::FindAndConsume(&rest, pattern, &secret);) {
    if (secret.empty() || IsReference(secret)) continue;
    on_secret(secret);
    absl::StrAppend(&masked, std::string_view(copied_to, secret.data()), kMask);
    copied_to = secret.data() + secret.size();
  }
  text = absl::StrCat(masked, std::string_view(copied_to, text.data() + text.size()));
}

std::string MaskAddress(std::string text, OnSecret on_secret) {
  // Of "user:password@", and of a lone word there, which Redis takes for the password.
  static constexpr LazyRE2 kAfterUser = {R"(://(?:\$\{[^}]*\}|[^:/$]|\$[^{:])*:(.*)@)"};
  static constexpr LazyRE2 kWithNoScheme = {R"(^(?:\$\{[^}]*\}|[^:/$= ])*:((?:[^/]|/[^/]).*)@)"};
  static constexpr LazyRE2 kLone = {R"((?i)^\s*rediss?://([^:]*)@[^@]*$)"};
  static constexpr LazyRE2 kParameter = {
      R"((?i)(?:passw(?:or)?d|secret|token|api_?key|[?&]key|[?&]sig|[?&]code)\s*=\s*('(?:[^'\\]|\\.)*'|[^&\s]*))"};
  // Between libpq's keywords, only a space ends a value.
  static constexpr LazyRE2 kKeyword = {
      R"((?i)password\s*=\s*('(?:[^'\\]|\\.)*'|(?:[^\s\\]|\\.)*))"};
  const bool is_url = text.contains("://") || text.contains("jdbc:");
  for (const LazyRE2* pattern : {is_url ? &kParameter : &kKeyword, &kAfterUser, &kLone})
    MaskMatches(**pattern, text, on_secret);
  if (!is_url) MaskMatches(*kWithNoScheme, text, on_secret);
  // The sinks have told of other parts, such as a webhook's path.
  return Redact(text);
}

void Mask(Node& node, const std::string& path, OnSecret on_secret) {
  for (Node& child : node.children) Mask(child, Join(path, child.key), on_secret);
  if (node.is_container() || node.kind == Node::Kind::kNull || IsReference(node.text)) return;
  if (std::optional<Node> inner = JsonIn(node); inner && !IsSecretKey(path)) {
    const std::string plain = ToJson(*inner);
    Mask(*inner, path, on_secret);
    if (ToJson(*inner) != plain) node.text = ToJson(*inner);
  } else if (IsSecretKey(path)) {
    on_secret(node.text);
    node = {Node::Kind::kString, node.key, std::string(kMask)};
  } else if (IsAddressKey(path)) {
    node.text = MaskAddress(node.text, on_secret);
  }
}

std::string TextOf(const Node& leaf, std::string_view path) {
  const auto is_word = [](const Node& item) {
    return !item.is_container() && !item.text.empty() &&
           item.text.find_first_of(",[] ") == std::string::npos;
  };
  if (!leaf.is_container()) return leaf.text;
  if (leaf.kind == Node::Kind::kObject && IsList(path)) return absl::StrCat("[", ToJson(leaf), "]");
  if (leaf.kind == Node::Kind::kObject || IsTemplate(path) || leaf.children.empty() ||
      !std::ranges::all_of(leaf.children, is_word))
    return ToJson(leaf);
  return absl::StrJoin(leaf.children, ",",
                       [](std::string* out, const Node& item) { *out += item.text; });
}

std::string Shown(Node leaf, const std::string& path) {
  Mask(leaf, path, [](std::string_view) {});
  return TextOf(leaf, path);
}

void GatherAddresses(const Node& node, const std::string& path,
                     std::map<std::string, std::string>& addresses) {
  if (IsAddressKey(path)) {
    addresses[path] += TextOf(node, path) + " ";
  } else if (const std::optional<Node> inner = JsonIn(node)) {
    GatherAddresses(*inner, path, addresses);
  }
  for (const Node& child : node.children) GatherAddresses(child, Join(path, child.key), addresses);
}

}  // namespace

bool IsSecretKey(std::string_view key) {
  static constexpr LazyRE2 kSecret = {
      R"((?i)(password|passphrase|secret|token|api_?key|key\.pem|jaas\.config|oauthbearer\.config|user\.info|ssl_key)$|(^|\.)headers\.[^.]*(auth|key|token|secret|cookie|password|signature))"};
  // Under these, the last part is the name of a column.
  static constexpr LazyRE2 kColumn = {R"(\.(columns|time_units)\.)"};
  return RE2::PartialMatch(key, *kSecret) && !RE2::PartialMatch(key, *kColumn);
}

FlatConfig Show(const Node& written) {
  FlatConfig flat;
  ForEachLeaf(written, "", [&](const std::string& path, const Node& leaf) {
    if (leaf.kind != Node::Kind::kNull) flat.emplace_back(path, Shown(leaf, path));
  });
  return flat;
}

void RememberSecrets(const Node& written) {
  Node copy = written;
  Mask(copy, "", [](std::string_view secret) {
    // A template is no secret of its own, and a reference's value is masked already.
    if (!secret.contains("{{") && !secret.contains("${")) RememberSecret(secret, kMask);
  });
}

absl::StatusOr<Node> Restore(Node sent, const Node& stored) {
  std::map<std::string, const Node*> before;
  ForEachLeaf(stored, "", [&](const std::string& path, const Node& leaf) { before[path] = &leaf; });

  absl::Status status;
  std::string unmasked;
  ForEachLeaf(sent, "", [&](const std::string& path, Node& leaf) {
    const Node* old =
        before.contains(path) && leaf.kind == Node::Kind::kString ? before[path] : nullptr;
    const std::optional<Node> edited =
        old != nullptr && old->is_container() ? JsonIn(leaf) : std::nullopt;
    const std::string key = leaf.key;
    if (old != nullptr && leaf.text == Shown(*old, path)) {
      if (leaf.text.contains(kMask)) unmasked = path;
      leaf = *old;
    } else if (ToJson(leaf).contains(kMask)) {
      status.Update(BadData(path, ": holds ", kMask,
                            ", which only stands in for a secret; send the real one"));
    } else if (edited) {
      leaf = *edited;
    }
    leaf.key = key;
  });
  RETURN_IF_ERROR(status);

  std::map<std::string, std::string> old_addresses;
  std::map<std::string, std::string> new_addresses;
  GatherAddresses(stored, "", old_addresses);
  GatherAddresses(sent, "", new_addresses);
  if (!unmasked.empty() && old_addresses != new_addresses)
    return BadData(unmasked,
                   ": a server's address has changed, so send the real secret in place of ", kMask);
  return sent;
}

}  // namespace oncesink::config
