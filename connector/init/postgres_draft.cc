#include "connector/init/postgres_draft.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "connector/audit/sample.h"
#include "sinks/postgres/codec.h"
#include "sinks/postgres/ddl.h"

namespace oncesink::init {
namespace {

using postgres_sink::Column;

std::string Snake(std::string_view name) {
  std::string snake;
  AppendSnakeCase(name, snake);
  return snake;
}

// It holds for times from 1973 on.
std::string_view GuessUnit(double largest, table::ColumnKind kind) {
  if (kind == table::ColumnKind::kDate && largest < 1e6) return "days";
  if (largest < 1e11) return "s";
  if (largest < 1e14) return "ms";
  return largest < 1e17 ? "us" : "ns";
}

// Returns the only field whose names have the letters of the column's, as customer.firstName has
// those of customer_first_name.
const FieldFacts* FieldLike(const Column& column, const TopicFacts& facts) {
  const FieldFacts* found = nullptr;
  for (const FieldFacts& field : facts.fields) {
    if (!field.is_in_value() ||
        audit::LettersOf(absl::StrJoin(field.names, "")) != audit::LettersOf(column.name))
      continue;
    if (field.names.size() == 1) return &field;
    if (found != nullptr) return nullptr;
    found = &field;
  }
  return found;
}

}  // namespace

absl::StatusOr<PostgresDraft> PostgresDraft::Find(const postgres::Settings& server,
                                                  const std::vector<std::string>& names) {
  postgres::Connection db(server);
  postgres_sink::Catalog catalog(db, LedgerConfig().prefix);
  PostgresDraft draft;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const auto pattern,
                     table::TableTemplate::Parse(name, postgres_sink::kPostgresRules));
    if (pattern.has_holes()) return BadData("--table must name one table");
    ASSIGN_OR_RETURN(const table::TableName wanted, pattern.Render({}));
    if (draft.name_.name.empty()) draft.name_ = wanted;
    ASSIGN_OR_RETURN(const std::optional<table::TableName> found, catalog.Find(wanted));
    if (!found) continue;
    draft.name_ = {wanted.schema.empty() ? "" : found->schema, found->name};
    ASSIGN_OR_RETURN(draft.table_, catalog.Load(*found));
    return draft;
  }
  ASSIGN_OR_RETURN(draft.default_schema_, catalog.DefaultSchema());
  return draft;
}

std::string PostgresDraft::ColumnFor(std::string_view field) const {
  return is_snake_ ? Snake(field) : std::string(field);
}

// The step renames only the value's own fields.
std::string PostgresDraft::SelectorAfterSteps(const FieldFacts& field) const {
  if (!field.is_in_value() || field.names.empty()) return field.selector;
  return Selector::OfField(ColumnFor(field.names[0])).text() +
         field.selector.substr(Selector::OfField(field.names[0]).text().size());
}

bool PostgresDraft::NeedsSnakeCase(const TopicFacts& facts) const {
  std::set<std::string> snakes;
  int gain = 0;
  for (const std::string& name : facts.own_names) {
    // The step would reject a record that has both.
    if (!snakes.insert(Snake(name)).second) return false;
    if (!table_) {
      gain += static_cast<int>(Snake(name) != name);
      continue;
    }
    for (const Column& column : table_->columns) {
      gain += static_cast<int>(absl::EqualsIgnoreCase(column.name, Snake(name))) -
              static_cast<int>(absl::EqualsIgnoreCase(column.name, name));
    }
  }
  return gain > 0;
}

bool PostgresDraft::Fill(const TopicFacts& facts, const FieldFacts* id, DraftFile& file) {
  is_snake_ = NeedsSnakeCase(facts);
  if (is_snake_) {
    file.connector["transform"] = Json::array({{{"type", "case"}, {"to", "snake"}}});
    file.Comment("transform", "A field such as orderId fills the column order_id.");
  }
  const auto quoted = [](const std::string& name) {
    const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
    return std::ranges::all_of(name, is_plain) ? name : postgres::QuoteName(name);
  };
  Json& sink = file.connector["sink"];
  sink["table"] =
      absl::StrCat(name_.schema.empty() ? "" : quoted(name_.schema) + ".", quoted(name_.name));
  if (table_) return FillExisting(facts, id, file);

  const bool is_replica = file.connector.value("envelope", "") == "debezium";
  if (id != nullptr && id->is_in_value() && id->names.size() == 1) {
    new_key_ = {ColumnFor(id->names[0])};
    sink["key"] = new_key_;
    key_field_ = id;
  } else if (!is_replica) {
    sink["mode"] = "insert";
  }
  if (facts.objects == 0) sink["columns"] = {{"value", "value"}};
  sink["create"] = true;
  sink["on_unknown_field"] = "add_column";
  return !new_key_.empty();
}

bool PostgresDraft::FillExisting(const TopicFacts& facts, const FieldFacts* id, DraftFile& file) {
  Json& sink = file.connector["sink"];
  std::vector<const FieldFacts*> sources;
  std::vector<bool> is_filled;
  std::set<std::string> unused(facts.own_names.begin(), facts.own_names.end());
  for (const Column& column : table_->columns) {
    const auto fills = [&](const std::string& name) {
      return absl::EqualsIgnoreCase(ColumnFor(name), column.name);
    };
    const bool is_named = std::ranges::any_of(facts.own_names, fills);
    const FieldFacts* source =
        sources.emplace_back(column.generated ? nullptr : FieldLike(column, facts));
    is_filled.push_back(is_named || source != nullptr);
    std::erase_if(unused, fills);
    if (source == nullptr) continue;
    unused.erase(source->names[0]);
    if (!is_named) sink["columns"][column.name] = SelectorAfterSteps(*source);
    const table::ColumnKind kind = postgres_sink::KindOf(column.type);
    if (source->largest_bare_number &&
        (kind == table::ColumnKind::kTimestamp || kind == table::ColumnKind::kDate))
      sink["time_units"][column.name] = GuessUnit(*source->largest_bare_number, kind);
  }
  if (sink.contains("time_units"))
    file.Comment("sink", "The time_units are guessed from the size of the numbers. Check them.");
  if (!unused.empty())
    file.Comment("sink", absl::StrCat("The table has no column for these fields: ",
                                      absl::StrJoin(unused, ", ")));

  const auto primary = std::ranges::find_if(table_->unique_indexes, &table::UniqueIndex::primary);
  const auto is_made_up = [&](size_t i) { return !is_filled[i] && table_->columns[i].has_default; };
  if (primary == table_->unique_indexes.end() ||
      std::ranges::any_of(primary->columns, is_made_up)) {
    sink["mode"] = "insert";
    return false;
  }
  if (primary->columns.size() == 1) key_field_ = sources[primary->columns[0]];
  return id != nullptr && key_field_ == id;
}

absl::Status PostgresDraft::CommentOnNewTable(Sample sample, DraftFile& file) const {
  const Json& sink = file.connector["sink"];
  table::TableConfig config = {
      .store = &postgres_sink::kPostgresRules,
      .mode = sink.contains("mode") ? table::Mode::kInsert : table::Mode::kUpsert,
      .key = new_key_,
      .create = true};
  if (sink.contains("columns")) config.columns["value"] = *Selector::Parse("value");
  table::NewColumns columns(
      config, 0, [](std::string_view name) { return postgres_sink::CheckName(name).ok(); });
  absl::Status status;
  RETURN_IF_ERROR(sample([&](const Record& record) {
    status.Update(columns.Observe(record, [](std::string_view /*name*/) { return false; }));
  }));
  RETURN_IF_ERROR(status);
  file.Comment(
      "sink",
      absl::StrCat("There is no table ", name_.shown(),
                   ". The worker makes it, unless you do so first with types of your own:"));
  for (const std::string& statement : postgres_sink::CreateTableSql(
           {name_.schema.empty() ? default_schema_ : name_.schema, name_.name}, columns.ToCreate()))
    file.comments["sink"].push_back(Printable(statement, statement.size() * 4) + ";");
  return absl::OkStatus();
}

}  // namespace oncesink::init
