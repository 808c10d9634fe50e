// What Options says about itself: its JSON Schema and its table in the reference.

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "config/options.h"
#include "nlohmann/json.hpp"

namespace oncesink::config {
namespace {

using Json = nlohmann::ordered_json;

// A key with a dot is the flat form of a nested one, which only the parser can check.
Json EmptyObjectSchema() {
  return Json::parse(R"({"type": "object", "properties": {}, "additionalProperties": false,
                         "patternProperties": {"\\.|^\\$schema$": {}}})");
}

}  // namespace

std::vector<Key> Options::Describe() const {
  std::vector<Key> keys;
  keys.reserve(options_.size());
  for (const Option& option : options_)
    keys.push_back({option.key, option.shape, option.absence, option.help});
  return keys;
}

std::string Options::Schema() const {
  Json root = EmptyObjectSchema();
  for (const Option& option : options_) {
    Json* place = &root;
    for (const std::string_view part : absl::StrSplit(option.key, '.')) {
      place = &(*place)["properties"][std::string(part)];
      if (place->is_null()) *place = EmptyObjectSchema();
    }
    *place = Json::parse(option.shape.schema);
    (*place)["description"] = option.help;
    if (option.absence.kind == Absence::Kind::kDefault) (*place)["default"] = option.absence.text;
    if (option.absence.kind == Absence::Kind::kRequired && !option.key.contains('.') &&
        !option.shape.open) {
      root["required"].push_back(option.key);
    }
  }
  return root.dump(2);
}

std::string Options::Markdown() const {
  std::string table = "| key | type | default | meaning |\n|---|---|---|---|\n";
  for (const Option& option : options_) {
    std::string absent = option.absence.text;
    if (option.absence.kind == Absence::Kind::kDefault) absent = absl::StrCat("`", absent, "`");
    if (option.absence.kind == Absence::Kind::kRequired) {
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
