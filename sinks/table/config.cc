#include "sinks/table/config.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace oncesink::table {
namespace {

using config::Choice;
using config::Default;
using config::Field;
using config::Node;
using config::Options;
using config::Unset;

config::Type<std::string> ColumnName(const StoreRules& store) {
  return config::Parsed<std::string>(
      {.name = "column", .exposure = {config::Visibility::kPlain}},
      [&store](std::string_view name) -> absl::StatusOr<std::string> {
        RETURN_IF_ERROR(store.check_name(name));
        return std::string(name);
      });
}

absl::StatusOr<absl::TimeZone> ParseZone(std::string_view name) {
  absl::TimeZone zone;
  name = absl::StripAsciiWhitespace(name);
  if (absl::EqualsIgnoreCase(name, "UTC")) return absl::UTCTimeZone();
  // Abseil would also take a path, and "localtime", which differs between workers.
  if (name.contains('/') && absl::ascii_isupper(name[0]) && !name.contains('.') &&
      absl::LoadTimeZone(name, &zone))
    return zone;
  return BadData(
      Quoted(name),
      " is not in this machine's time zone database; write UTC or a name such as Europe/Berlin");
}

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

void DeclareTable(Options& options, TableConfig& t) {
  const StoreRules& store = *t.store;
  const auto parse_table = [&store](std::string_view text) {
    return TableTemplate::Parse(text, store);
  };
  options.Add("table", t.table,
              config::Plain(config::Parsed<TableTemplate>({"template"}, parse_table)),
              Default("{{topic}}"),
              "`table` or `schema.table`. A dot that fills a hole is part of the name.");
  options.Add("mode", t.mode, Choice<Mode>({"upsert", "insert", "insert_ignore", "update", "sql"}),
              Default("upsert"), "What a record does. `sql` runs `statement`.");
  options.Add("statement", t.statement,
              config::Plain(config::Parsed<Template>({"template"}, ParseStatement)), Unset(),
              "One SQL statement, run for each record. Its holes are bound parameters, so they "
              "take no quotes.");
  options.Add("on_no_rows", t.on_no_rows, Choice<OnNoRows>({"reject", "ignore"}), Default("reject"),
              "For an `update` or a `statement` that finds no row.");
  options.Add("key", t.key, config::ListOf(ColumnName(store)), Unset("the primary key"),
              "The columns of a unique index.");
  options.Add("columns", t.columns, config::MapOf(Selector::Type()), Unset(),
              "Where a column's value comes from. Other columns take the value's field of their "
              "name, and key columns fall back to the record's key.");
  options.Add(
      "time_units", t.time_units, config::MapOf(Choice<TimeUnit>({"s", "ms", "us", "ns", "days"})),
      Unset(),
      "By column, or by selector under `sql`: what a bare number counts. A unit is never guessed.");
  options.Add("time_zone", t.time_zone,
              config::Plain(config::Parsed<absl::TimeZone>({"text"}, ParseZone)), Unset(),
              "The zone of times that are written without one, such as `UTC` or `Europe/Berlin`. "
              "Unset, a column that has a zone rejects them.");
  options.Add("on_precision_loss", t.on_precision_loss,
              Choice<OnPrecisionLoss>({"reject", "round"}), Default("reject"),
              "For a number or time with more digits than its column keeps. Nothing is ever "
              "rounded to an integer.");
  options.Add("on_json_text", t.parses_json_text, Choice<bool>({"string", "parse"}),
              Unset("`string`; `parse` under Debezium with no schema"),
              "For a string that goes to a JSON column: whether it is stored as a JSON "
              "string, or is the document.");
  options.Add("version", t.version, ColumnName(store), Unset(),
              "A record never overwrites a row in which this column is higher.");
  options.Add("on_tombstone", t.on_tombstone, Choice<OnTombstone>({"delete", "ignore"}),
              Unset("`delete`; `ignore` for `insert` and `sql`"),
              "For a record with a null value. Ignored ones count as filtered.");
  options.Add("soft_delete", t.soft_delete, ColumnName(store), Unset(),
              "A boolean, integer or timestamp column that a tombstone sets, in place of deleting "
              "the row. A later write clears it.");
  options.Add("on_unknown_field", t.on_unknown_field,
              Choice<OnUnknownField>({"warn", "ignore", "reject", "add_column"}),
              Unset("`warn`; `reject` under Debezium"),
              "For a field that has no column. `warn` logs once per field.");
  options.Add("create", t.create, config::Boolean(), Default("false"),
              "Creates a missing table from its first records.");
}

void CheckTable(const Options& options, const TableConfig& t) {
  for (const auto& [column, selector] : t.columns) {
    if (const absl::Status status = t.store->check_name(column); !status.ok())
      options.Fail("columns", status.message());
  }
  if (t.mode == Mode::kSql) {
    if (!t.statement && !options.Has("statement"))
      options.Fail("statement", "is required with mode sql");
    for (const char* key :
         {"table", "key", "columns", "version", "soft_delete", "create", "on_unknown_field"}) {
      if (options.Has(key))
        options.Fail(key,
                     "has no effect with mode sql, where the statement says everything; remove it");
    }
    if (options.Has("on_tombstone") && t.on_tombstone == OnTombstone::kDelete) {
      options.Fail("on_tombstone", "mode sql has no table to delete from");
    }
    return;
  }
  if (options.Has("statement")) options.Fail("statement", "needs mode sql");
  if (options.Has("version") && t.mode != Mode::kUpsert && t.mode != Mode::kUpdate) {
    options.Fail("version", "needs mode upsert or update, since no other overwrites a row");
  }
  if (options.Has("soft_delete") && t.on_tombstone == OnTombstone::kIgnore)
    options.Fail("soft_delete", "has no effect when tombstones are ignored");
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

void CheckTables(const Options& options, const Tables& tables) { CheckTable(options, tables.base); }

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
