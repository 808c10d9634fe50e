// What Options says about itself: its JSON Schema and its table in the reference.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "config/options.h"

namespace oncesink::config {
namespace {

std::string JsonString(const std::string& text) {
  return ToJson({.kind = Node::Kind::kString, .text = text});
}

// The start of an object's schema, for the keys under `section`. Every parse of a config comes
// through here, so the parts are joined as text.
std::string OpenObject(absl::Span<const Key> keys, const std::string& section) {
  std::vector<std::string> seen;
  std::vector<std::string> properties;
  for (const Key& key : keys) {
    if (!key.name.starts_with(section)) continue;
    const size_t dot = key.name.find('.', section.size());
    const std::string name = key.name.substr(section.size(), dot - section.size());
    if (std::ranges::contains(seen, name)) continue;
    seen.push_back(name);
    std::string& property = properties.emplace_back(JsonString(name) + ":");
    if (dot != std::string::npos) {
      property += OpenObject(keys, key.name.substr(0, dot + 1));
    } else {
      absl::StrAppend(&property, key.shape.schema.substr(0, key.shape.schema.rfind('}')),
                      R"(,"description":)", JsonString(key.help));
      if (key.if_absent.kind == IfAbsent::Kind::kDefault)
        absl::StrAppend(&property, R"(,"default":)", JsonString(key.if_absent.text));
    }
    property += '}';
  }
  // A key with a dot is the flat form of a nested one, which only the parser can check.
  return absl::StrCat(
      R"({"type":"object","properties":{)", absl::StrJoin(properties, ","),
      R"(},"additionalProperties":false,"patternProperties":{"\\.|^\\$schema$":{}})");
}

}  // namespace

std::vector<Key> Options::Describe() const {
  std::vector<Key> keys;
  keys.reserve(options_.size());
  for (const Option& option : options_)
    keys.push_back({option.key, option.shape, option.if_absent, option.help});
  return keys;
}

std::string Options::Schema() const {
  const std::vector<Key> keys = Describe();
  std::vector<std::string> required;
  for (const Key& key : keys) {
    if (key.if_absent.kind == IfAbsent::Kind::kRequired && !key.name.contains('.') &&
        !key.shape.open)
      required.push_back(JsonString(key.name));
  }
  return absl::StrCat(OpenObject(keys, ""), R"(,"required":[)", absl::StrJoin(required, ","), "]}");
}

std::string Options::Markdown() const {
  std::string table = "| key | type | default | meaning |\n|---|---|---|---|\n";
  for (const Option& option : options_) {
    std::string absent = option.if_absent.text;
    if (option.if_absent.kind == IfAbsent::Kind::kDefault) absent = absl::StrCat("`", absent, "`");
    if (option.if_absent.kind == IfAbsent::Kind::kRequired) {
      const size_t dot = option.key.rfind('.');
      absent = dot == std::string::npos
                   ? "required"
                   : absl::StrCat("required in `", option.key.substr(0, dot), "`");
    }
    absl::StrAppend(&table, "| `", option.key, "` | ", option.shape.name, " | ", absent, " | ",
                    absl::StrReplaceAll(option.help, {{"|", "\\|"}}), " |\n");
  }
  return table;
}

}  // namespace oncesink::config
