#include "sinks/table/item_config.h"

#include <algorithm>

namespace oncesink::table {
namespace {

using config::Options;
using config::Required;
using config::Unset;

constexpr size_t kMaxChildren = 20;

config::Type<Selector> ArrayType() {
  return config::Plain(
      config::Parsed<Selector>({"selector"}, [](std::string_view text) -> absl::StatusOr<Selector> {
        ASSIGN_OR_RETURN(Selector array,
                         Selector::ParseIn(Selector::Dialect::kWithEveryItem, text));
        if (std::ranges::contains(array.steps(), Selector::Step(Selector::EveryItem())))
          return BadData("name the array itself, with no [*]");
        if (array.root() == Selector::Root::kValue || array.root() == Selector::Root::kEnvelope)
          return array;
        return BadData("must be value, or an array in it such as value.items");
      }));
}

void CheckColumns(const Options& options, const TableConfig& t) {
  for (const auto& [column, selector] : t.columns) {
    if (const absl::Status status = t.store->check_name(column); !status.ok())
      options.Fail("columns", status.message());
    if (selector.root() == Selector::Root::kItem && !t.each && !options.Has("each"))
      options.Fail("columns." + column, "selects from an item, which needs `each`");
    if (t.position == column || t.parent.contains(column))
      options.Fail("columns." + column, "is filled by position or parent already");
  }
}

void DeclareChild(Options& options, TableConfig& child) {
  const StoreRules& store = *child.store;
  options.Add("table", child.table, TableType(store), Required(), "The child table.");
  options.Add(
      "each", child.each, ArrayType(), Required(),
      "The array whose items are its rows. An empty or null one removes them, and an absent "
      "one leaves them.");
  options.Add("parent", child.parent, config::MapOf(ColumnName(store)), Required(),
              "From a column of the child to a key column of the parent, for each of those.");
  options.Add("position", child.position, ColumnName(store), Unset(),
              "A column for the item's place, from 0.");
  DeclareColumns(options, child);
  options.Add("on_unknown_field", child.on_unknown_field,
              config::Choice<OnUnknownField>({"warn", "ignore", "reject", "add_column"}),
              Unset("the parent's"), "For a field of an item that has no column.");
}

void CheckChild(const Options& options, TableConfig& child) {
  CheckColumns(options, child);
  if (options.Parsed("parent") && child.parent.empty()) options.Fail("parent", "must not be empty");
  for (const auto& [column, parents] : child.parent) {
    if (const absl::Status status = child.store->check_name(column); !status.ok())
      options.Fail("parent", status.message());
    if (child.position == column) options.Fail("position", "is filled by parent already");
  }
  if (options.Parsed("table") && !child.table.is_per_topic())
    options.Fail("table", "may come from the topic, but not from a record's content");
}

config::Type<std::vector<TableConfig>> ChildrenType(const StoreRules& store) {
  const auto declare = [&store](Options& options, TableConfig& child) {
    child.store = &store;
    DeclareChild(options, child);
  };
  const auto list = config::ListOf(config::ObjectOf<TableConfig>("child", declare, CheckChild));
  config::Shape shape = list.shape;
  shape.name = "list of objects";
  return {shape, [list](const config::Field& field) {
            const config::Node& node = field.node();
            const bool is_empty = node.kind == config::Node::Kind::kList && node.children.empty();
            return is_empty ? std::vector<TableConfig>() : list.parse(field);
          }};
}

void PickFromItems(TableConfig& t) {
  for (auto& [column, selector] : t.columns) selector = selector.ForItem();
  if (t.position) t.columns[*t.position] = Selector::OfPosition();
}

void Inherit(const TableConfig& parent, TableConfig& child) {
  child.mode = Mode::kInsert;
  child.on_tombstone = OnTombstone::kIgnore;
  child.time_zone = parent.time_zone;
  child.on_precision_loss = parent.on_precision_loss;
  child.parses_json_text = parent.parses_json_text;
  child.create = parent.create;
  if (!child.on_unknown_field) child.on_unknown_field = parent.on_unknown_field;
  size_t place = 0;
  for (const auto& [column, parents] : child.parent) {
    child.columns[column] = Selector::OfParentKey(place++, "the parent's " + parents);
    if (const auto unit = parent.time_units.find(parents); unit != parent.time_units.end())
      child.time_units.try_emplace(column, unit->second);
  }
}

}  // namespace

config::Type<std::string> ColumnName(const StoreRules& store) {
  return config::Parsed<std::string>(
      {.name = "column", .exposure = {config::Visibility::kPlain}},
      [&store](std::string_view name) -> absl::StatusOr<std::string> {
        RETURN_IF_ERROR(store.check_name(name));
        return std::string(name);
      });
}

config::Type<TableTemplate> TableType(const StoreRules& store) {
  return config::Plain(config::Parsed<TableTemplate>(
      {"template"}, [&store](std::string_view text) { return TableTemplate::Parse(text, store); }));
}

void DeclareColumns(Options& options, TableConfig& t) {
  const bool has_modes = t.store->declare_writes == nullptr;
  options.Add(
      "columns", t.columns, config::MapOf(Selector::TypeIn(Selector::Dialect::kWithItemRoot)),
      Unset(),
      absl::StrCat("Where a column's value comes from. Other columns take the field of their name.",
                   has_modes
                       ? " With `each`, that is the item's, and a selector may start with `item`."
                       : ""));
  options.Add("time_units", t.time_units,
              config::MapOf(config::Choice<TimeUnit>({"s", "ms", "us", "ns", "days"})), Unset(),
              absl::StrCat("By column", has_modes ? ", or by selector under `sql`" : "",
                           ": what a bare number counts. A unit is never guessed."));
}

void DeclareItems(Options& options, TableConfig& t) {
  options.Add(
      "each", t.each, ArrayType(), Unset(),
      "The record is [one row for each item](postgres-children.md#one-row-for-each-item) of "
      "this array, all of them or none.");
  options.Add("position", t.position, ColumnName(*t.store), Unset(),
              "With `each`: a column for the item's place, from 0.");
  options.Add("children", t.children, ChildrenType(*t.store), Unset(),
              "[Tables for the record's arrays](postgres-children.md), each with "
              "[the keys below](#children).");
}

void CheckItems(const Options& options, const TableConfig& t) {
  CheckColumns(options, t);
  if (t.mode == Mode::kSql) return;
  if (options.Has("position") && !t.each && !options.Has("each"))
    options.Fail("position", "needs `each`");
  if (t.each && t.key_from == KeyFrom::kKey)
    options.Fail("key_from", "would give all items one key; select from key in columns");
  if (t.children.empty()) return;
  if (t.children.size() > kMaxChildren)
    options.Fail("children", absl::StrCat("takes at most ", kMaxChildren));
  if (t.each) options.Fail("children", "cannot go with `each`");
  if (t.mode == Mode::kInsertIgnore)
    options.Fail("children", "needs mode upsert, insert or update");
}

void CompleteItems(TableConfig& t) {
  if (t.each) PickFromItems(t);
  for (TableConfig& child : t.children) {
    PickFromItems(child);
    Inherit(t, child);
  }
}

std::string ChildMarkdown(const StoreRules& store) {
  TableConfig scratch = {&store};
  Options options;
  DeclareChild(options, scratch);
  return options.Markdown();
}

}  // namespace oncesink::table
