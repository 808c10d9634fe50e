#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "clients/postgres/settings.h"
#include "config/options.h"
#include "record/selector.h"
#include "record/template.h"
#include "sinks/postgres/table_name.h"

namespace oncesink::postgres_sink {

enum class Mode { kUpsert, kInsert, kInsertIgnore, kUpdate, kSql };
enum class OnNoRows { kReject, kIgnore };
enum class OnTombstone { kDelete, kIgnore };
enum class OnUnknownField { kWarn, kIgnore, kReject, kAddColumn };
enum class OnPrecisionLoss { kReject, kRound };

// How one topic's records are written.
struct TableConfig {
  TableTemplate table;
  Mode mode = Mode::kUpsert;
  std::optional<Template> statement;
  OnNoRows on_no_rows = OnNoRows::kReject;
  std::vector<std::string> key;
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

  // Its entry in `columns`, ignoring case if none has exactly that name. Null if it has none.
  const Selector* SelectorOf(std::string_view column) const;
  bool has_version() const { return version && (mode == Mode::kUpsert || mode == Mode::kUpdate); }
  bool needs_key() const {
    return mode == Mode::kUpsert || mode == Mode::kUpdate || on_tombstone == OnTombstone::kDelete ||
           soft_delete;
  }
  bool ignores_tombstones() const {
    if (on_tombstone) return on_tombstone == OnTombstone::kIgnore;
    return mode == Mode::kSql || (mode == Mode::kInsert && !soft_delete);
  }
  bool lacks_key_to_create() const {
    return create && key.empty() && (needs_key() || mode == Mode::kInsertIgnore);
  }
  bool changes_schema() const { return create || on_unknown_field == OnUnknownField::kAddColumn; }
};

struct Config {
  postgres::Settings server;
  TableConfig base;
  config::Map<TableConfig> tables;

  const TableConfig& For(std::string_view topic) const {
    const auto found = tables.find(topic);
    return found != tables.end() ? found->second : base;
  }
};

void DeclareConfig(config::Options& options, Config& config);
void CheckConfig(const config::Options& options, Config& config);
// The tables that `create` could give no primary key, unless records' keys tell it: by place, the
// problem.
std::vector<std::pair<std::string, std::string>> MissingKeys(const Config& config);

}  // namespace oncesink::postgres_sink
