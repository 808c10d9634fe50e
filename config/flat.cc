#include "config/flat.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/str_join.h"
#include "base/secrets.h"

namespace oncesink::config {
namespace {

bool IsLeaf(const Node& node, const Exposure& root, std::string_view path) {
  if (node.kind != Node::Kind::kObject || (node.children.empty() && !path.empty())) return true;
  const Exposure exposure = root.Member(path);
  return exposure.is_json || exposure.is_list;
}

// `Tree` is Node, or const Node.
template <typename Tree, typename Visit>
void ForEachLeaf(Tree& node, const Exposure& root, const std::string& path, const Visit& visit) {
  if (IsLeaf(node, root, path)) return visit(path, node);
  for (Tree& child : node.children) ForEachLeaf(child, root, JoinPath(path, child.key), visit);
}

// A lone object is a list of one.
Node AsListed(const Node& leaf, const Exposure& exposure) {
  if (leaf.kind != Node::Kind::kObject || !exposure.is_list) return leaf;
  return {.kind = Node::Kind::kList, .children = {{.kind = leaf.kind, .children = leaf.children}}};
}

std::string TextOf(const Node& leaf, const Exposure& exposure) {
  const auto is_word = [](const Node& item) {
    return !item.is_container() && !item.text.empty() &&
           item.text.find_first_of(",[] ") == std::string::npos;
  };
  if (!leaf.is_container()) return leaf.text;
  if (leaf.kind == Node::Kind::kObject || exposure.is_json || leaf.children.empty() ||
      !std::ranges::all_of(leaf.children, is_word))
    return ToJson(AsListed(leaf, exposure));
  return absl::StrJoin(leaf.children, ",",
                       [](std::string* out, const Node& item) { *out += item.text; });
}

std::string Shown(const Node& leaf, const Exposure& root, const std::string& path) {
  return TextOf(Masked(leaf, root, path), root.Member(path));
}

// By key: every address that is written under it.
using Addresses = std::map<std::string, std::vector<std::string>>;

void GatherAddresses(const Node& node, const Exposure& root, const std::string& path,
                     Addresses& addresses) {
  for (const Node& child : node.children)
    GatherAddresses(child, root, JoinPath(path, child.key), addresses);
  if (node.is_container() || node.kind == Node::Kind::kNull) return;
  const Exposure exposure = root.Member(path);
  if (const std::optional<Node> inner = JsonIn(node, exposure)) {
    GatherAddresses(*inner, root, path, addresses);
  } else if (exposure.is_address) {
    addresses[path].push_back(node.text);
  }
}

// The first key whose addresses differ, if there is one.
std::optional<std::string> ChangedAddress(const Node& before, const Node& after,
                                          const Exposure& root) {
  Addresses old_ones;
  Addresses new_ones;
  GatherAddresses(before, root, "", old_ones);
  GatherAddresses(after, root, "", new_ones);
  Addresses either = old_ones;
  either.insert_range(new_ones);
  for (const auto& [key, unused] : either) {
    if (absl::StrJoin(old_ones[key], ",") != absl::StrJoin(new_ones[key], ",")) return key;
  }
  return std::nullopt;
}

// Puts the stored values in place of the masks in one config that was sent.
class Restorer {
 public:
  explicit Restorer(const Exposure& root) : root_(root) {}

  void RestoreLeaf(Node& leaf, const Node* old, const std::string& path) {
    if (old == nullptr || leaf.kind != Node::Kind::kString) return Unmask(leaf, old, path);
    if (leaf.text == Shown(*old, root_, path)) return Replace(leaf, *old, path);
    const Exposure exposure = root_.Member(path);
    std::optional<Node> edited = JsonIn(leaf, exposure);
    const std::optional<Node> original =
        old->is_container() ? AsListed(*old, exposure) : JsonIn(*old, exposure);
    if (!edited || !original) return Unmask(leaf, old, path);
    const bool has_masks = HasMask(leaf);
    Unmask(*edited, &*original, path);
    // It keeps the form that it had, since an object and a string are not always read alike.
    if (old->is_container()) {
      Replace(leaf, *edited, path);
    } else if (has_masks) {
      leaf.text = ToJson(*edited);
    }
  }

  const absl::Status& status() const { return status_; }
  // A key that has got a hidden value back; empty if none has.
  const std::string& unmasked() const { return unmasked_; }

 private:
  static bool HasMask(const Node& node) { return ToJson(node).contains(kMask); }

  bool IsUnchanged(const Node& sent, const Node& old, const std::string& path) const {
    return ToJson(sent) == ToJson(Masked(old, root_, path));
  }

  void Replace(Node& sent, Node value, const std::string& path) {
    if (HasMask(sent)) unmasked_ = path;
    value.key = sent.key;
    sent = std::move(value);
  }

  // Items have no names. If two differ, they may have swapped places, and so would their secrets.
  bool KeepsItsOrder(const Node& sent, const Node& old, const std::string& path) const {
    size_t edited = 0;
    for (size_t i = 0; i < std::min(sent.children.size(), old.children.size()); ++i) {
      if (!IsUnchanged(sent.children[i], old.children[i], path)) ++edited;
    }
    return sent.children.size() == old.children.size() ? edited <= 1 : edited == 0;
  }

  void Unmask(Node& sent, const Node* old, const std::string& path) {
    if (!HasMask(sent)) return;
    if (old != nullptr && IsUnchanged(sent, *old, path)) return Replace(sent, *old, path);
    const bool is_alike = old != nullptr && old->kind == sent.kind;
    if (is_alike && sent.kind == Node::Kind::kObject) {
      for (Node& child : sent.children)
        Unmask(child, old->Find(child.key), JoinPath(path, child.key));
    } else if (is_alike && sent.kind == Node::Kind::kList && KeepsItsOrder(sent, *old, path)) {
      for (size_t i = 0; i < sent.children.size(); ++i)
        Unmask(sent.children[i], i < old->children.size() ? &old->children[i] : nullptr, path);
    } else {
      status_.Update(BadData(path, ": holds ", kMask,
                             ", which only stands in for a secret; send the real one"));
    }
  }

  const Exposure& root_;
  absl::Status status_;
  std::string unmasked_;
};

}  // namespace

FlatConfig Show(const Node& written, const Exposure& exposure) {
  FlatConfig flat;
  ForEachLeaf(written, exposure, "", [&](const std::string& path, const Node& leaf) {
    if (leaf.kind != Node::Kind::kNull) flat.emplace_back(path, Shown(leaf, exposure, path));
  });
  return flat;
}

absl::StatusOr<Node> Restore(Node sent, const Node& stored, const Exposure& exposure) {
  std::map<std::string, const Node*> before;
  ForEachLeaf(stored, exposure, "", [&](const std::string& path, const Node& leaf) {
    if (leaf.kind != Node::Kind::kNull) before[path] = &leaf;
  });
  Restorer restorer(exposure);
  ForEachLeaf(sent, exposure, "", [&](const std::string& path, Node& leaf) {
    restorer.RestoreLeaf(leaf, before[path], path);
  });
  RETURN_IF_ERROR(restorer.status());
  if (restorer.unmasked().empty()) return sent;
  if (const std::optional<std::string> key = ChangedAddress(stored, sent, exposure)) {
    return BadData(restorer.unmasked(), ": a server's address has changed, in ", *key,
                   ", so send the real secret in place of each ", kMask);
  }
  return sent;
}

}  // namespace oncesink::config
