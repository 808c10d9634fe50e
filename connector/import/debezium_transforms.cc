// Debezium's transforms.

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "connector/import/transforms.h"

namespace oncesink::importer {
namespace {

Json IsDelete() { return {{"field", "envelope.op"}, {"equals", "d"}}; }

// A bare name is the event's own, its transaction's, or else its source's.
std::string EnvelopeSelectorFor(std::string_view name) {
  constexpr std::array<std::string_view, 4> kOfEvent = {"op", "ts_ms", "ts_us", "ts_ns"};
  constexpr std::array<std::string_view, 3> kOfTransaction = {"id", "total_order",
                                                              "data_collection_order"};
  std::string selector = "envelope";
  if (std::ranges::contains(kOfTransaction, name)) {
    selector += ".transaction";
  } else if (!name.contains('.') && !std::ranges::contains(kOfEvent, name)) {
    selector += ".source";
  }
  for (const std::string_view part : absl::StrSplit(name, '.'))
    selector = SelectorFor(selector, part);
  return selector;
}

void AddEventFields(Smt& smt, const std::string& key, std::string_view root) {
  const std::string prefix = smt.TakeExactly(key + ".prefix").value_or("__");
  Json fields = Json::object();
  for (const std::string& entry : smt.TakeList(key)) {
    const std::pair<std::string, std::string> names =
        absl::StrSplit(entry, absl::MaxSplits(':', 1));
    const std::string own =
        names.second.empty() ? absl::StrReplaceAll(names.first, {{".", "_"}}) : names.second;
    fields[SelectorFor(root, prefix + own)] = OptionalHole(EnvelopeSelectorFor(names.first));
  }
  smt.Add({{"type", "set"}, {"fields", fields}});
}

// Under an envelope, the delete event deletes and the tombstone after it is dropped. That serves
// whichever of the two Connect would have passed on.
void TranslateDeletes(Smt& smt) {
  Translation& t = smt.translation();
  const std::string newer = smt.TakeWord("delete.tombstone.handling.mode", "");
  const std::string older = smt.TakeWord("delete.handling.mode", "");
  const std::string drops = smt.TakeWord("drop.tombstones", "");
  const bool rewrites = newer.empty() ? older == "rewrite" : newer.starts_with("rewrite");
  const bool keeps_tombstone = newer.empty() ? drops == "false" : newer == "rewrite-with-tombstone";
  if (newer.empty() && older.empty() && drops.empty() && t.sink_deletes) {
    t.Note("envelope",
           "deletes reach the sink, as they do in the latest versions of Debezium; earlier ones "
           "dropped them "
           "by default");
  }
  if (!rewrites) {
    const bool drops_event =
        newer.empty() ? older == "drop" || (older.empty() && drops == "true") : newer == "drop";
    t.hides_deletes = drops_event && !keeps_tombstone;
    if (t.hides_deletes) smt.Add({{"type", "skip"}}, IsDelete());
    return;
  }
  smt.Add({{"type", "set"}, {"fields", {{"value.__deleted", "false"}}}});
  // The row would be marked, and at once deleted.
  if (keeps_tombstone && t.sink_deletes) return;
  t.connector["on_delete"] = "write";
  smt.Add({{"type", "set"}, {"fields", {{"value.__deleted", "true"}}}}, IsDelete());
}

void ExtractNewRecordState(Smt& smt) {
  if (smt.has_predicate())
    smt.Lose("predicate", "an envelope holds for all of a connector's topics; use two connectors");
  smt.translation().connector["envelope"] = "debezium";
  smt.translation().is_unwrapped = true;
  if (const std::optional<std::string> name = smt.Take("route.by.field")) {
    smt.Add({{"type", "topic"}, {"to", absl::StrCat("{{", smt.Field(*name), "}}")}},
            {{"field", smt.Field(*name)}, {"matches", "\\S"}});
  }
  AddEventFields(smt, "add.fields", "value");
  AddEventFields(smt, "add.headers", "headers");
  TranslateDeletes(smt);
  if (smt.Take("drop.fields.header.name"))
    smt.Lose("drop.fields.header.name", "a step cannot take its fields from a header");
}

void ByLogicalTableRouter(Smt& smt) {
  Translation& t = smt.translation();
  const size_t router = t.steps.size();
  const std::string regex = AddRouter(smt, "topic.regex", "topic.replacement");
  const std::string name = smt.Take("key.field.name").value_or("__dbz__physicalTableIdentifier");
  const bool has_regex = smt.Take("key.field.regex").has_value();
  smt.Take("key.field.replacement");
  if (!smt.TakeFlag("key.enforce.uniqueness", true) || router == t.steps.size()) return;
  if (has_regex) return smt.Lose("key.field.regex", "write a step that sets that field of the key");
  smt.Add({{"type", "set"}, {"fields", {{SelectorFor("key", name), "{{topic}}"}}}},
          {{"field", "topic"}, {"matches", absl::StrCat("^(?:", regex, ")$")}});
  t.steps.back()["filter"].push_back(Exists("key"));
  // The key gets the topic's old name.
  std::swap(t.steps[router], t.steps.back());
}

}  // namespace

absl::Span<const SmtKind> DebeziumTransforms() {
  static constexpr SmtKind kKinds[] = {{"ExtractNewRecordState", ExtractNewRecordState},
                                       {"ByLogicalTableRouter", ByLogicalTableRouter},
                                       {"ToLogicalTopicRouter", ByLogicalTableRouter}};
  return kKinds;
}

}  // namespace oncesink::importer
