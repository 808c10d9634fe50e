#include "connector/import/transforms.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/regex.h"
#include "connector/import/java_text.h"

namespace oncesink::importer {
namespace {

constexpr std::string_view kNotRe2 =
    "is not an RE2 pattern, which has no lookaround and no back references";

bool IsRe2(const std::string& regex) { return regex.contains("${") || Regex::Parse(regex).ok(); }

// Returns a predicate's condition. Its keys stay, since several transforms may share it.
std::optional<Json> ConditionFor(const Translation& t, const std::string& name) {
  const auto own = [&](std::string_view key) {
    const auto found = t.keys.find(absl::StrCat("predicates.", name, ".", key));
    return found != t.keys.end() ? std::string(absl::StripAsciiWhitespace(found->second)) : "";
  };
  const std::string type = "." + own("type");
  if (type.ends_with(".RecordIsTombstone")) return Exists("value", false);
  if (type.ends_with(".HasHeaderKey") && !own("name").empty())
    return Exists(SelectorFor("headers", own("name")));
  if (type.ends_with(".TopicNameMatches") && !own("pattern").empty() && IsRe2(own("pattern")))
    return Json{{"field", "topic"}, {"matches", absl::StrCat("^(?:", own("pattern"), ")$")}};
  return std::nullopt;
}

// Returns nothing if the predicate is lost.
std::optional<Json> FilterFor(Translation& t, const std::string& name) {
  const std::optional<std::string> predicate = t.Take(name + ".predicate");
  const bool negates = t.TakeFlag(name + ".negate");
  if (!predicate) return Json::array();
  std::optional<Json> condition = ConditionFor(t, *predicate);
  if (!condition) {
    t.Lose(name + ".predicate",
           "only HasHeaderKey, RecordIsTombstone and TopicNameMatches with an RE2 pattern have "
           "counterparts");
    return std::nullopt;
  }
  if (negates) (*condition)["not"] = true;
  return Json::array({*condition});
}

const SmtKind* FindKind(std::string_view type) {
  const std::string_view name = type.substr(type.rfind('.') + 1);
  const bool is_debeziums = type.starts_with("io.debezium.");
  // Confluent has a Filter of its own, which is another one.
  const bool is_confluents = type.starts_with("io.confluent.") && name == "ExtractTopic";
  if (!is_debeziums && !is_confluents && !type.starts_with("org.apache.kafka.") &&
      type.contains('.'))
    return nullptr;
  const absl::Span<const SmtKind> kinds = is_debeziums ? DebeziumTransforms() : KafkaTransforms();
  const auto* found = std::ranges::find(kinds, name, &SmtKind::name);
  return found != kinds.end() ? found : nullptr;
}

}  // namespace

Json Exists(std::string_view selector, bool exists) {
  return {{"field", selector}, {"exists", exists}};
}

std::vector<std::string> Smt::TakeFields(std::string_view key) {
  std::vector<std::string> fields = TakeList(key);
  for (std::string& field : fields) field = Field(field);
  return fields;
}

std::string Smt::Require(std::string_view key) {
  const std::optional<std::string> value = Take(key);
  if (!value) Lose(key, "is missing");
  return value.value_or("");
}

void Smt::Add(Json step, const Json& condition) {
  if (step.contains("fields") && step["fields"].empty()) return;
  Json filter = filter_;
  if (!condition.is_null()) filter.push_back(condition);
  if (!filter.empty()) step["filter"] = filter;
  t_.AddStep(std::move(step));
}

std::string AddRouter(Smt& smt, std::string_view regex_key, std::string_view replacement_key) {
  std::string regex = smt.Require(regex_key);
  const std::optional<std::string> to = ReplacementFor(smt.Require(replacement_key), regex);
  if (!IsRe2(regex)) {
    smt.Lose(regex_key, kNotRe2);
  } else if (!to) {
    smt.Lose(replacement_key, "may name only the groups $0 to $9, or one by its name");
  } else if (!to->empty()) {
    smt.Add({{"type", "topic"}, {"matches", regex}, {"to", *to}});
  }
  return regex;
}

void TranslateTransforms(Translation& t) {
  const std::vector<std::string> aliases = t.TakeList("transforms");
  const auto unwraps = [&](const std::string& alias) {
    const auto type = t.keys.find(absl::StrCat("transforms.", alias, ".type"));
    return type != t.keys.end() && type->second.contains(".ExtractNewRecordState");
  };
  // Our steps see the row, and until then Connect's see the whole event.
  bool sees_events = t.has_envelope() || std::ranges::any_of(aliases, unwraps);
  for (const std::string& alias : aliases) {
    const std::string name = "transforms." + alias;
    const bool is_unwrap = unwraps(alias);
    const std::pair<std::string, std::string> type =
        absl::StrSplit(t.Take(name + ".type").value_or(""), '$');
    const SmtKind* kind = FindKind(type.first);
    const std::optional<Json> filter = FilterFor(t, name);
    const std::string short_name = type.first.substr(type.first.rfind('.') + 1);
    if (kind == nullptr ||
        (!type.second.empty() && type.second != "Key" && type.second != "Value")) {
      t.Lose(name, absl::StrCat("the transform ", short_name,
                                " has no counterpart; the steps of transform may do what it does"));
    } else if (sees_events && !is_unwrap && (type.second == "Value" || kind->reads_value)) {
      t.Lose(name, absl::StrCat(short_name,
                                " works on Debezium's whole event here, and steps work on its row; "
                                "a template can read envelope.…"));
    } else if (filter) {
      Smt smt(t, name, type.second == "Key" ? "key" : "value", *filter);
      kind->translate(smt);
      sees_events &= !is_unwrap;
      t.Take(name + ".replace.null.with.default");
      // The transform ignores what is left.
      continue;
    }
    t.DropAll(name + ".");
  }
  t.Take("predicates");
  t.DropAll("predicates.");
}

}  // namespace oncesink::importer
