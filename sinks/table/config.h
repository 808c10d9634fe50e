// The keys that every sink with tables shares. docs/postgres.md says what they mean.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "config/options.h"
#include "record/selector.h"
#include "record/template.h"
#include "sinks/table/table_name.h"

namespace oncesink::table {

enum class Mode { kUpsert, kInsert, kInsertIgnore, kUpdate, kSql };
enum class OnNoRows { kReject, kIgnore };
enum class OnTombstone { kDelete, kIgnore };
enum class OnUnknownField { kWarn, kIgnore, kReject, kAddColumn };
enum class OnPrecisionLoss { kReject, kRound };
enum class KeyFrom { kEither, kKey, kValue };

// How one topic's records are written.
struct TableConfig {
  const StoreRules* store = nullptr;
  TableTemplate table;
  Mode mode = Mode::kUpsert;
  std::optional<Template> statement;
  std::optional<Template> tombstone_statement;
  OnNoRows on_no_rows = OnNoRows::kReject;
  std::vector<std::string> key;
  KeyFrom key_from = KeyFrom::kEither;
  std::optional<Selector> each;
  std::optional<std::string> position;
  std::vector<TableConfig> children;
  config::Map<std::string> parent;  // Only a child has it.
  // With `each`, they pick from an item's record, and include those of `parent` and `position`.
  config::Map<Selector> columns;
  config::Map<TimeUnit> time_units;
  std::optional<absl::TimeZone> time_zone;
  OnPrecisionLoss on_precision_loss = OnPrecisionLoss::kReject;
  std::optional<bool> parses_json_text;
  std::optional<std::string> version;
  std::optional<OnTombstone> on_tombstone;
  std::optional<std::string> soft_delete;
  std::optional<OnUnknownField> on_unknown_field;
  bool create = false;
  // With tombstone_statement, this is the same config with that as its statement.
  std::shared_ptr<const TableConfig> for_tombstones;
  bool is_for_tombstones = false;

  // Returns its entry in `columns`, ignoring case if none has exactly that name, or else null.
  const Selector* SelectorOf(std::string_view column) const;
  bool has_version() const { return version && (mode == Mode::kUpsert || mode == Mode::kUpdate); }
  bool needs_key() const {
    return mode == Mode::kUpsert || mode == Mode::kUpdate || on_tombstone == OnTombstone::kDelete ||
           soft_delete || !children.empty();
  }
  bool ignores_tombstones() const {
    if (on_tombstone) return on_tombstone == OnTombstone::kIgnore;
    return mode == Mode::kSql ? !tombstone_statement : mode == Mode::kInsert && !soft_delete;
  }
  // Returns whether a new table's primary key must come from the fields of its first record.
  bool infers_key() const {
    return create && key.empty() &&
           (needs_key() || mode == Mode::kInsertIgnore || key_from != KeyFrom::kEither);
  }
  bool lacks_key_to_create() const { return infers_key() && key_from == KeyFrom::kEither; }
  bool changes_schema() const {
    return create || on_unknown_field == OnUnknownField::kAddColumn ||
           std::ranges::any_of(children, &TableConfig::changes_schema);
  }
  bool is_child() const { return !parent.empty(); }
  std::string_view statement_key() const {
    return is_for_tombstones ? "sink.tombstone_statement" : "sink.statement";
  }
};

// How each topic's records are written.
struct Tables {
  const TableConfig& For(std::string_view topic) const {
    const auto found = by_topic.find(topic);
    return found != by_topic.end() ? found->second : base;
  }

  TableConfig base;
  config::Map<TableConfig> by_topic;
};

// Adds the keys to a sink's own. `store` must outlive the config.
void DeclareTables(config::Options& options, const StoreRules& store, Tables& tables);
// Does the same for a sink that has one table, and names it in a way of its own. Its store must
// have `declare_writes`. CheckItems checks these keys.
void DeclareOnlyTable(config::Options& options, const StoreRules& store, TableConfig& table);
// Also completes the configs, so call it once.
void CheckTables(const config::Options& options, Tables& tables);
// Finds the tables that `create` could give no primary key, unless records' keys tell it. Returns
// the place and the problem of each.
std::vector<std::pair<std::string, std::string>> MissingKeys(const Tables& tables);

}  // namespace oncesink::table
