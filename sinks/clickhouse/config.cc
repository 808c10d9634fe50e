#include "sinks/clickhouse/config.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "sinks/table/item_config.h"

namespace oncesink::clickhouse_sink {
namespace {

using config::Options;
using config::Unset;

// A name becomes that of a file, in which most other bytes take three.
absl::Status CheckName(std::string_view name) {
  constexpr size_t kLongestAsFile = 200;
  if (name.empty()) return BadData("a name must not be empty");
  if (name.contains('\0') || !IsUtf8(name))
    return BadData(Quoted(name), " cannot be a name in ClickHouse");
  size_t as_file = 0;
  for (const char c : name) as_file += absl::ascii_isalnum(c) || c == '_' ? 1 : 3;
  if (as_file > kLongestAsFile) return BadData(Quoted(name), " is too long a name for ClickHouse");
  return absl::OkStatus();
}

void DeclareWrites(Options& options, table::TableConfig& t) {
  const config::Type<std::string> column = table::ColumnName(*t.store);
  options.Add("version", t.version, column, Unset("the engine's"),
              "The version column of a ReplacingMergeTree.");
  options.Add("soft_delete", t.soft_delete, column, Unset("the engine's `is_deleted`"),
              "The column of a ReplacingMergeTree that a tombstone's row has set.");
  options.Add("on_tombstone", t.on_tombstone,
              config::Choice<table::OnTombstone>({"delete", "ignore"}),
              Unset("`delete` for a ReplacingMergeTree, else `ignore`"),
              "For a record with a null value. Ignored ones count as filtered.");
  options.Add("order_by", t.key, config::ListOf(column), Unset("under Debezium, the key's fields"),
              "For `create`: the columns of the sorting key.");
}

constexpr table::StoreRules kClickHouseRules = {.name = "ClickHouse",
                                                .check_name = CheckName,
                                                .max_columns = 1000,
                                                .max_key_columns = 32,
                                                .declare_writes = DeclareWrites};

}  // namespace

void DeclareConfig(Options& options, Config& config) {
  options.Add("type", std::ignore, config::Word({"clickhouse"}), config::Required(),
              "See [the ClickHouse sink](clickhouse.md).");
  options.Add("url", config.server.urls.emplace_back(), http::ServerUrlType(), config::Required(),
              "Of the HTTP interface, such as `http://host:8123`. Its parameters are settings.");
  options.Add("user", config.server.auth.user, config::Plain(config::DeferredText()),
              Unset("the URL's, or `default`"), "Who logs in.");
  options.Add("password", config.server.auth.password, config::Secret(config::DeferredText()),
              Unset(), "That user's.");
  options.Add("database", config.database, config::Text(), Unset("the user's"),
              "For a table whose name has none.");
  http::DeclareSettings(options, config.server.settings);
  options.Add("fence", config.uses_fences, config::Boolean(), Unset("where the server allows it"),
              "Whether inserts go through [a table that a successor "
              "drops](clickhouse.md#a-worker-that-was-frozen).");
  options.Add("assume_delivered", config.assume_delivered, config::ListOf(config::Name()), Unset(),
              "Tokens of [inserts in doubt](clickhouse.md#after-a-long-outage) whose rows you have "
              "found in the table.");
  options.Add("assume_missing", config.assume_missing, config::ListOf(config::Name()), Unset(),
              "Tokens of those of which no row is there. They are sent anew.");
  table::DeclareTables(options, kClickHouseRules, config.tables);
}

void CheckConfig(const Options& options, Config& config) {
  CheckTls(options, config.server.settings.tls);
  table::CheckTables(options, config.tables);
  http::Auth& auth = config.server.auth;
  if (options.Has("user") || options.Has("password")) auth.type = http::Auth::Type::kBasic;
  if (!options.Has("user")) auth.user = {"default"};
  if (const std::string url = config.server.urls.front().Get().value_or("");
      url.substr(0, url.find('?')).contains('@') && auth.type != http::Auth::Type::kNone)
    options.Fail("url", "has a login too; give it there, or as user and password, and not both");
  for (const std::string& token : config.assume_missing) {
    if (std::ranges::contains(config.assume_delivered, token))
      options.Fail("assume_missing", token + " is in assume_delivered too");
  }
  config.written = options.written();
  config.exposure = config::ExposureOf(options.Describe());
}

}  // namespace oncesink::clickhouse_sink
