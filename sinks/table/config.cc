#include "sinks/table/config.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/civil.h"
#include "base/text.h"
#include "sinks/table/item_config.h"

namespace oncesink::table {
namespace {

using config::Choice;
using config::Default;
using config::Field;
using config::Node;
using config::Options;
using config::Unset;

std::string FirstKeyword(std::string_view sql) {
  for (;;) {
    sql.remove_prefix(std::min(sql.find_first_not_of(" \t\r\n("), sql.size()));
    if (!sql.starts_with("--") && !sql.starts_with("/*")) break;
    const std::string_view end = sql[0] == '-' ? "\n" : "*/";
    sql.remove_prefix(std::min(std::min(sql.find(end), sql.size()) + end.size(), sql.size()));
  }
  return absl::AsciiStrToUpper(
      std::string_view(sql.begin(), std::ranges::find_if_not(sql, absl::ascii_isalpha)));
}

// A COMMIT of the user's would part the effects from the ledger.
absl::StatusOr<Template> ParseStatement(std::string_view text) {
  constexpr std::array<std::string_view, 7> kAllowed = {"INSERT", "UPDATE", "DELETE", "MERGE",
                                                        "WITH",   "SELECT", "CALL"};
  if (!std::ranges::contains(kAllowed, FirstKeyword(text))) {
    return BadData("must be one statement that starts with one of ", absl::StrJoin(kAllowed, ", "));
  }
  return Template::Parse(text);
}

void DeclareMode(Options& options, TableConfig& t) {
  const StoreRules& store = *t.store;
  options.Add("mode", t.mode, Choice<Mode>({"upsert", "insert", "insert_ignore", "update", "sql"}),
              Default("upsert"), "What a record does. `sql` runs `statement`.");
  options.Add("statement", t.statement,
              config::Plain(config::Parsed<Template>({"template"}, ParseStatement)), Unset(),
              "One SQL statement, run for each record. Its holes are bound parameters, so they "
              "take no quotes.");
  options.Add("tombstone_statement", t.tombstone_statement,
              config::Plain(config::Parsed<Template>({"template"}, ParseStatement)), Unset(),
              "What mode `sql` runs for a tombstone. It need not find a row.");
  options.Add("on_no_rows", t.on_no_rows, Choice<OnNoRows>({"reject", "ignore"}), Default("reject"),
              "For an `update` or a `statement` that finds no row.");
  options.Add("key", t.key, config::ListOf(ColumnName(store)), Unset("the primary key"),
              "The columns of a unique index.");
  options.Add(
      "key_from", t.key_from, Choice<KeyFrom>({"either", "key", "value"}), Default("either"),
      "Where key columns come from. With `key` or `value` and no `key` list, `create` makes "
      "all fields of that part the primary key.");
}

void DeclareOverwrites(Options& options, TableConfig& t) {
  const StoreRules& store = *t.store;
  options.Add("version", t.version, ColumnName(store), Unset(),
              "A record never overwrites a row in which this column is higher.");
  options.Add("on_tombstone", t.on_tombstone, Choice<OnTombstone>({"delete", "ignore"}),
              Unset("`delete`; `ignore` for `insert` and `sql`"),
              "For a record with a null value. Ignored ones count as filtered.");
  options.Add("soft_delete", t.soft_delete, ColumnName(store), Unset(),
              "A boolean, integer or timestamp column that a tombstone sets, in place of deleting "
              "the row. A later write clears it.");
}

void DeclareConversion(Options& options, TableConfig& t) {
  options.Add("time_zone", t.time_zone,
              config::Plain(config::Parsed<absl::TimeZone>({"text"}, ParseZone)), Unset(),
              "The zone of times that are written without one, such as `UTC` or `Europe/Berlin`. "
              "Unset, a column that has a zone rejects them.");
  options.Add("on_precision_loss", t.on_precision_loss,
              Choice<OnPrecisionLoss>({"reject", "round"}), Default("reject"),
              "For a number or time with more digits than its column keeps. Nothing is ever "
              "rounded to an integer.");
}

void DeclareSchemaChanges(Options& options, TableConfig& t) {
  options.Add("on_unknown_field", t.on_unknown_field,
              Choice<OnUnknownField>({"warn", "ignore", "reject", "add_column"}),
              Unset("`warn`; `reject` under Debezium"),
              "For a field that has no column. `warn` logs once per field.");
  options.Add("create", t.create, config::Boolean(), Default("false"),
              "Creates a missing table from its first records.");
}

void DeclareTable(Options& options, TableConfig& t) {
  const StoreRules& store = *t.store;
  options.Add("table", t.table, TableType(store), Default("{{topic}}"),
              "`table`, or `schema.table`, where the schema is a database or a namespace in other "
              "stores than Postgres. A dot that fills a hole is part of the name.");
  const bool has_modes = store.declare_writes == nullptr;
  if (has_modes) DeclareMode(options, t);
  DeclareColumns(options, t);
  if (has_modes) DeclareItems(options, t);
  DeclareConversion(options, t);
  options.Add("on_json_text", t.parses_json_text, Choice<bool>({"string", "parse"}),
              Unset("`string`; `parse` under Debezium with no schema"),
              "For a string that goes to a JSON column: whether it is stored as a JSON "
              "string, or is the document.");
  (has_modes ? DeclareOverwrites : store.declare_writes)(options, t);
  DeclareSchemaChanges(options, t);
}

void CheckTable(const Options& options, const TableConfig& t) {
  CheckItems(options, t);
  if (t.mode == Mode::kSql) {
    if (!t.statement && !options.Has("statement"))
      options.Fail("statement", "is required with mode sql");
    for (const char* key : {"table", "key", "key_from", "columns", "each", "position", "children",
                            "version", "soft_delete", "create", "on_unknown_field"}) {
      if (options.Has(key))
        options.Fail(key,
                     "has no effect with mode sql, where the statement says everything; remove it");
    }
    const bool has_statement = t.tombstone_statement || options.Has("tombstone_statement");
    if (options.Has("on_tombstone") && t.on_tombstone == OnTombstone::kDelete && !has_statement)
      options.Fail("on_tombstone", "mode sql has no table to delete from; set tombstone_statement");
    if (options.Has("tombstone_statement") && t.on_tombstone == OnTombstone::kIgnore)
      options.Fail("tombstone_statement", "has no effect when tombstones are ignored");
    return;
  }
  for (const char* key : {"statement", "tombstone_statement"}) {
    if (options.Has(key)) options.Fail(key, "needs mode sql");
  }
  if (options.Has("version") && t.mode != Mode::kUpsert && t.mode != Mode::kUpdate) {
    options.Fail("version", "needs mode upsert or update, since no other overwrites a row");
  }
  if (options.Has("soft_delete") && t.on_tombstone == OnTombstone::kIgnore)
    options.Fail("soft_delete", "has no effect when tombstones are ignored");
}

// Each entry of `tables` has started as a copy of the base, so this comes after them all.
void Complete(TableConfig& t) {
  if (t.mode != Mode::kSql) return CompleteItems(t);
  t.children.clear();
  if (t.ignores_tombstones() || !t.tombstone_statement) return;
  TableConfig copy = t;
  copy.statement = t.tombstone_statement;
  copy.on_no_rows = OnNoRows::kIgnore;
  copy.is_for_tombstones = true;
  t.for_tombstones = std::make_shared<const TableConfig>(std::move(copy));
}

// Turns "orders.v1.mode" into topic "orders.v1" with key "mode".
Node GroupByTopic(const Node& written, absl::Span<const std::string> keys) {
  Node topics = {written.kind};
  for (Node member : written.children) {
    size_t dot = std::string::npos;
    for (const std::string& key : keys) {
      if (member.kind != Node::Kind::kObject)
        dot = std::min(dot, (member.key + ".").find("." + key + "."));
    }
    if (dot == std::string::npos) {
      topics.children.push_back(std::move(member));
      continue;
    }
    const std::string topic = member.key.substr(0, dot);
    member.key.erase(0, dot + 1);
    auto entry = std::ranges::find(topics.children, topic, &Node::key);
    if (entry == topics.children.end())
      entry = topics.children.insert(entry, {Node::Kind::kObject, topic});
    entry->children.push_back(std::move(member));
  }
  return topics;
}

config::Type<config::Map<TableConfig>> TablesType(const TableConfig& base) {
  TableConfig scratch = {base.store};
  Options described;
  DeclareTable(described, scratch);
  const auto tables =
      config::MapOf<TableConfig>({described.ObjectShape(), [&base](const Field& field) {
                                    std::optional<TableConfig> table = base;
                                    Options options;
                                    DeclareTable(options, *table);
                                    if (options.Override(field)) CheckTable(options, *table);
                                    return table;
                                  }});
  return {tables.shape, [tables, keys = described.Keys()](const Field& field) {
            return tables.parse(field.With(GroupByTopic(field.node(), keys)));
          }};
}

}  // namespace

const Selector* TableConfig::SelectorOf(std::string_view column) const {
  auto entry = columns.find(column);
  if (entry == columns.end()) {
    entry = std::ranges::find_if(
        columns, [&](const auto& other) { return absl::EqualsIgnoreCase(other.first, column); });
  }
  return entry != columns.end() ? &entry->second : nullptr;
}

void DeclareTables(Options& options, const StoreRules& store, Tables& tables) {
  tables.base.store = &store;
  DeclareTable(options, tables.base);
  options.Add("tables", tables.by_topic, TablesType(tables.base), Unset(),
              "By topic: any of the keys from `table` on, in place of the values above.");
}

void DeclareOnlyTable(Options& options, const StoreRules& store, TableConfig& table) {
  table.store = &store;
  store.declare_writes(options, table);
  DeclareColumns(options, table);
  DeclareConversion(options, table);
  DeclareSchemaChanges(options, table);
}

void CheckTables(const Options& options, Tables& tables) {
  CheckTable(options, tables.base);
  Complete(tables.base);
  for (auto& [topic, table] : tables.by_topic) Complete(table);
}

std::vector<std::pair<std::string, std::string>> MissingKeys(const Tables& tables) {
  constexpr std::string_view kProblem =
      "is required with create, to become the primary key; or set mode to insert";
  std::vector<std::pair<std::string, std::string>> problems;
  // With `tables`, the keys above may be only defaults that each entry completes.
  if (tables.by_topic.empty() && tables.base.lacks_key_to_create())
    problems.emplace_back("key", kProblem);
  for (const auto& [topic, table] : tables.by_topic) {
    if (table.lacks_key_to_create())
      problems.emplace_back(absl::StrCat("tables.", topic, ".key"), kProblem);
  }
  return problems;
}

}  // namespace oncesink::table
