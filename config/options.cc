#include "config/options.h"

#include <algorithm>
#include <memory>

#include "base/text.h"

namespace oncesink::config {
namespace {

bool IsUnder(std::string_view key, std::string_view section) {
  return key.size() > section.size() && key.starts_with(section) && key[section.size()] == '.';
}

}  // namespace

Exposure ExposureOf(std::vector<Key> keys) {
  return {.members = [keys = std::make_shared<const std::vector<Key>>(std::move(keys))](
                         std::string_view path) -> Exposure {
    if (path == "$schema") return {Visibility::kPlain};
    for (const Key& key : *keys) {
      if (path == key.name) return key.shape.exposure;
      if (IsUnder(path, key.name))
        return key.shape.exposure.Member(path.substr(key.name.size() + 1));
    }
    return {};
  }};
}

Shape Options::ObjectShape(std::string name) const {
  return {.name = std::move(name), .schema = Schema(), .exposure = ExposureOf(Describe())};
}

bool Options::Parse(const Field& object) { return Read(object, /*fill_in=*/true); }

bool Options::Override(const Field& object) { return Read(object, /*fill_in=*/false); }

bool Options::Read(const Field& object, bool fill_in) {
  object_ = object;
  if (object.node().kind != Node::Kind::kObject) {
    object.Fail("expected an object");
    return false;
  }
  const size_t problems = object.problem_count();
  Collect(object.node(), "");
  for (Option& option : options_) {
    if (option.written) {
      RememberSecrets(*option.written, option.shape.exposure);
      option.parsed = option.parse(object.Member(*option.written, option.key));
    } else if (fill_in) {
      FillIn(option);
    }
  }
  return object.problem_count() == problems;
}

void Options::Collect(const Node& object, const std::string& prefix) {
  for (const Node& node : object.children) {
    const std::string key = prefix + node.key;
    if (key == "$schema" || Assign(key, node)) continue;
    if (!IsSection(key)) {
      FailUnknown(key, prefix.size());
    } else if (node.kind == Node::Kind::kObject) {
      sections_written_.push_back(key);
      Collect(node, key + ".");
    } else if (node.kind != Node::Kind::kNull) {
      Fail(key, "expected an object");
    }
  }
}

bool Options::Assign(const std::string& key, const Node& node) {
  for (Option& option : options_) {
    const bool member = option.shape.open && IsUnder(key, option.key);
    if (key != option.key && !member) continue;
    if (node.kind == Node::Kind::kNull && !option.shape.takes_null) return true;

    Node value = node;
    if (member) {
      value.key = key.substr(option.key.size() + 1);
      value = {.kind = Node::Kind::kObject, .children = {std::move(value)}};
    }
    if (!option.written) {
      option.written = std::move(value);
    } else if (option.shape.open && option.written->kind == Node::Kind::kObject &&
               value.kind == Node::Kind::kObject) {
      option.written->children.append_range(value.children);
    } else {
      Fail(key, "is set twice");
    }
    return true;
  }
  return false;
}

void Options::FillIn(const Option& option) const {
  if (option.if_absent.kind == IfAbsent::Kind::kDefault) {
    const Node written = {Node::Kind::kString, "", option.if_absent.text};
    option.parse(object_->Member(written, option.key));
  } else if (option.if_absent.kind == IfAbsent::Kind::kRequired) {
    const size_t dot = option.key.rfind('.');
    if (dot == std::string::npos || Has(option.key.substr(0, dot))) Fail(option.key, "is required");
  }
}

void Options::FailUnknown(const std::string& key, size_t prefix_size) const {
  const std::string_view prefix = std::string_view(key).substr(0, prefix_size);
  const std::string_view word = std::string_view(key).substr(prefix_size);
  std::vector<std::string> known;
  std::string elsewhere;
  for (const Option& option : options_) {
    if (option.key.ends_with(absl::StrCat(".", word)) || option.key == word) elsewhere = option.key;
    if (!option.key.starts_with(prefix)) continue;
    const std::string rest = option.key.substr(prefix_size);
    known.push_back(rest);
    known.push_back(rest.substr(0, rest.find('.')));
  }
  Fail(key, absl::StrCat("unknown key", elsewhere.empty()
                                            ? Suggestion(word, known)
                                            : absl::StrCat("; did you mean \"", elsewhere, "\"?")));
}

bool Options::IsSection(std::string_view key) const {
  return std::ranges::any_of(options_,
                             [&](const Option& option) { return IsUnder(option.key, key); });
}

bool Options::Has(std::string_view key) const {
  return std::ranges::contains(sections_written_, key) ||
         std::ranges::any_of(options_, [&](const Option& option) {
           return option.written && (option.key == key || IsUnder(option.key, key));
         });
}

bool Options::Parsed(std::string_view key) const {
  return std::ranges::any_of(
      options_, [&](const Option& option) { return option.parsed && option.key == key; });
}

void Options::Fail(std::string_view key, std::string_view message) const {
  (key.empty() ? *object_ : object_->Member(object_->node(), key)).Fail(message);
}

std::vector<std::string> Options::Keys() const {
  std::vector<std::string> keys;
  keys.reserve(options_.size());
  for (const Option& option : options_) keys.push_back(option.key);
  return keys;
}

}  // namespace oncesink::config
