// Apache Kafka's own transforms, and the ExtractTopic that Confluent adds to them.

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "connector/import/java_text.h"
#include "connector/import/transforms.h"
#include "re2/re2.h"

namespace oncesink::importer {
namespace {

constexpr std::string_view kNoSuchPattern =
    "has a letter with no counterpart; write a step of type time with a strftime pattern";

// Most of Connect's transforms leave a null key as it is. A tombstone has no value here either.
Json UnlessKeyIsNull(const Smt& smt) { return smt.root() == "key" ? Exists("key") : Json(); }

std::string Constant(Smt& smt, std::string_view key) {
  std::string text = smt.Require(key);
  if (text.contains("{{")) smt.Lose(key, "has {{, which would begin a hole");
  return text;
}

std::pair<std::string, std::string> SplitPair(std::string_view text) {
  std::pair<std::string, std::string> pair = absl::StrSplit(text, absl::MaxSplits(':', 1));
  absl::StripAsciiWhitespace(&pair.first);
  absl::StripAsciiWhitespace(&pair.second);
  return pair;
}

void Cast(Smt& smt) {
  Json fields = Json::object();
  for (const std::string& entry : smt.TakeList("spec")) {
    const bool is_whole = !entry.contains(':');
    const auto [name, own_type] = SplitPair(entry);
    std::string type = absl::AsciiStrToLower(is_whole ? name : own_type);
    if (type.starts_with("int")) type = "integer";
    if (type.starts_with("float")) type = "number";
    if (type != "integer" && type != "number" && type != "string" && type != "boolean")
      return smt.Lose("spec", "names a type that Cast does not have");
    fields[is_whole ? smt.root() : smt.Field(name)] = type;
  }
  smt.Add({{"type", "cast"}, {"fields", fields}});
}

void DropHeaders(Smt& smt) {
  std::vector<std::string> fields = smt.TakeList("headers");
  for (std::string& field : fields) field = SelectorFor("headers", field);
  smt.Add({{"type", "drop"}, {"fields", fields}});
}

// From version 2 of the syntax on, a dot leads into a field, except between backticks.
std::string PathFor(Smt& smt, std::string_view path) {
  static constexpr LazyRE2 kName = {R"((?:`([^`]*)`|([^.]+))\.?)"};
  if (smt.TakeWord("field.syntax.version", "v1") != "v2") return smt.Field(path);
  std::string selector = smt.root();
  for (std::string quoted, plain; RE2::Consume(&path, *kName, &quoted, &plain);)
    selector = SelectorFor(selector, plain.empty() ? quoted : plain);
  return selector;
}

void ExtractField(Smt& smt) {
  const std::string field = PathFor(smt, smt.Require("field"));
  // Connect takes a field that is absent for null, and a null value for a tombstone.
  if (smt.root() == "value") {
    smt.Add({{"type", "delete"}}, Exists(field, false));
    smt.Add({{"type", "extract"}, {"field", field}});
  } else {
    smt.Add({{"type", "set"}, {"fields", {{"key", OptionalHole(field)}}}});
  }
}

void DropRecords(Smt& smt) {
  // With no predicate it drops every record.
  smt.Add({{"type", "skip"}}, smt.has_predicate() ? Json() : Exists("topic"));
}

void Flatten(Smt& smt) {
  smt.Add({{"type", "flatten"},
           {"field", smt.root()},
           {"separator", smt.Take("delimiter").value_or(".")}});
}

void HeaderFrom(Smt& smt) {
  const std::vector<std::string> fields = smt.TakeFields("fields");
  const std::vector<std::string> headers = smt.TakeList("headers");
  if (fields.size() != headers.size()) return smt.Lose("headers", "must have one for each field");
  Json copies = Json::object();
  for (size_t i = 0; i < fields.size(); ++i)
    copies[SelectorFor("headers", headers[i])] = OptionalHole(fields[i]);
  smt.Add({{"type", "set"}, {"fields", copies}});
  if (smt.TakeWord("operation", "copy") != "move") return;
  smt.Add({{"type", "drop"}, {"fields", fields}});
  // The second step would test what the first has made.
  if (copies.contains(smt.tested_field()))
    smt.Lose("predicate", "tests a header that the transform sets; write its two steps yourself");
}

void HoistField(Smt& smt) {
  smt.Add({{"type", "set"},
           {"fields", {{smt.root(), {{Constant(smt, "field"), OptionalHole(smt.root())}}}}}});
}

void InsertField(Smt& smt) {
  // The suffix says whether the field is required, which only a schema could hold.
  const auto field_named = [&](std::string_view name) {
    return smt.Field(absl::StripSuffix(absl::StripSuffix(name, "!"), "?"));
  };
  Json fields = Json::object();
  for (const std::string part : {"topic", "partition", "offset", "timestamp"}) {
    if (const std::optional<std::string> name = smt.Take(part + ".field"))
      fields[field_named(*name)] = OptionalHole(part);
  }
  if (const std::optional<std::string> name = smt.Take("static.field"))
    fields[field_named(*name)] = Constant(smt, "static.value");
  smt.Add({{"type", "set"}, {"fields", fields}}, UnlessKeyIsNull(smt));
}

void InsertHeader(Smt& smt) {
  smt.Add({{"type", "set"},
           {"fields",
            {{SelectorFor("headers", smt.Require("header")), Constant(smt, "value.literal")}}}});
}

void MaskField(Smt& smt) {
  Json step = {{"type", "mask"}, {"fields", smt.TakeFields("fields")}, {"keep_type", true}};
  if (const std::optional<std::string> with = smt.Take("replacement")) step["with"] = *with;
  smt.Add(step);
}

void RegexRouter(Smt& smt) { AddRouter(smt, "regex", "replacement"); }

void ReplaceField(Smt& smt) {
  const auto either = [&](std::string_view key, std::string_view older) {
    const std::vector<std::string> fields = smt.TakeFields(key);
    const std::vector<std::string> older_fields = smt.TakeFields(older);
    return fields.empty() ? older_fields : fields;
  };
  smt.Add({{"type", "drop"}, {"fields", either("exclude", "blacklist")}});
  smt.Add({{"type", "keep"}, {"fields", either("include", "whitelist")}});
  Json names = Json::object();
  for (const std::string& entry : smt.TakeList("renames")) {
    const auto [from, to] = SplitPair(entry);
    if (to.empty()) return smt.Lose("renames", "must be pairs such as old:new");
    names[smt.Field(from)] = to;
  }
  smt.Add({{"type", "rename"}, {"fields", names}});
}

// No sink here reads a schema's name or version.
void SetSchemaMetadata(Smt& smt) {
  smt.Take("schema.name");
  smt.Take("schema.version");
}

void TimestampConverter(Smt& smt) {
  const std::map<std::string, std::string> units = {
      {"seconds", "s"}, {"milliseconds", "ms"}, {"microseconds", "us"}, {"nanoseconds", "ns"}};
  const auto unit = units.find(smt.TakeWord("unix.precision", "milliseconds"));
  if (unit == units.end()) return smt.Lose("unix.precision", "is not a unit that Connect has");
  const std::optional<std::string> field = smt.Take("field");
  const std::string format = smt.Take("format").value_or("");
  const std::string target = smt.TakeWord("target.type", "");
  std::optional<std::string> to;
  if (target == "string") to = TimePatternFor(format, PatternUse::kToWrite);
  if (target == "unix") to = unit->second;
  if (target == "timestamp") to = "iso";
  if (target == "date") to = "date";
  if (target == "time") to = "time_of_day";
  std::optional<std::string> from = TimePatternFor(format, PatternUse::kToRead);
  if (target != "string" && !to) return smt.Lose("target.type", "is not a type that Connect has");
  if (!to || (!from && !format.empty() && target != "string"))
    return smt.Lose("format", kNoSuchPattern);
  if (from && !from->contains("%Y") && !from->contains("%y")) {
    if (target != "string") return smt.Lose("format", "has no year, which a time is read by");
    from.reset();
  }
  smt.Add({{"type", "time"},
           {"fields", {field ? smt.Field(*field) : smt.root()}},
           {"from", Json::array({unit->second, from.value_or("iso")})},
           {"to", *to},
           {"zone", "UTC"}});
}

// A header holds the time while it is needed, since a tombstone has headers too.
void TimestampRouter(Smt& smt) {
  constexpr std::string_view kHeader = "headers.oncesink-time";
  const std::string format = smt.Take("topic.format").value_or("${topic}-${timestamp}");
  const std::optional<std::string> pattern =
      TimePatternFor(smt.Take("timestamp.format").value_or("yyyyMMdd"), PatternUse::kToWrite);
  if (!pattern) return smt.Lose("timestamp.format", kNoSuchPattern);
  smt.Add({{"type", "set"}, {"fields", {{kHeader, "{{timestamp}}"}}}});
  smt.Add({{"type", "time"}, {"fields", {kHeader}}, {"from", "ms"}, {"to", *pattern}});
  smt.Add(
      {{"type", "topic"},
       {"to", absl::StrReplaceAll(format, {{"${topic}", "{{topic}}"},
                                           {"${timestamp}", absl::StrCat("{{", kHeader, "}}")}})}});
  // The predicate may have been about the old topic.
  smt.translation().AddStep({{"type", "drop"}, {"fields", {kHeader}}});
}

void ValueToKey(Smt& smt) {
  Json key = Json::object();
  for (const std::string& name : smt.TakeList("fields")) key[name] = OptionalHole(smt.Field(name));
  if (key.empty()) return smt.Lose("fields", "is missing");
  smt.Add({{"type", "set"}, {"fields", {{"key", key}}}});
}

void ExtractTopic(Smt& smt) {
  const std::optional<std::string> name = smt.Take("field");
  if (smt.TakeWord("field.format", "plain") != "plain")
    return smt.Lose("field.format", "write a step of type topic, with a selector in `to`");
  const std::string field = name ? smt.Field(*name) : smt.root();
  smt.Add({{"type", "topic"}, {"to", absl::StrCat("{{", field, "}}")}},
          smt.TakeFlag("skip.missing.or.null", false) ? Exists(field) : Json());
}

}  // namespace

absl::Span<const SmtKind> KafkaTransforms() {
  static constexpr SmtKind kKinds[] = {{"Cast", Cast},
                                       {"DropHeaders", DropHeaders},
                                       {"ExtractField", ExtractField},
                                       {"ExtractTopic", ExtractTopic},
                                       {"Filter", DropRecords},
                                       {"Flatten", Flatten},
                                       {"HeaderFrom", HeaderFrom},
                                       {"HoistField", HoistField},
                                       {"InsertField", InsertField},
                                       {"InsertHeader", InsertHeader},
                                       {"MaskField", MaskField},
                                       {"RegexRouter", RegexRouter},
                                       {"ReplaceField", ReplaceField},
                                       {"SetSchemaMetadata", SetSchemaMetadata},
                                       {"TimestampConverter", TimestampConverter},
                                       {"TimestampRouter", TimestampRouter},
                                       {"ValueToKey", ValueToKey, /*reads_value=*/true}};
  return kKinds;
}

}  // namespace oncesink::importer
