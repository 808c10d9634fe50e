#include "sinks/iceberg/config.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "sinks/table/item_config.h"

namespace oncesink::iceberg_sink {
namespace {

using config::Default;
using config::Options;
using config::Unset;

absl::Status CheckName(std::string_view name) {
  constexpr size_t kLongestName = 255;
  if (name.empty() || name.size() > kLongestName || !IsUtf8(name) ||
      std::ranges::any_of(name, absl::ascii_iscntrl))
    return BadData(Quoted(name), " cannot be a name in Iceberg");
  return absl::OkStatus();
}

config::Type<TableId> TableIdType() {
  config::Shape shape = config::Text().shape;
  shape.name = "namespace.name";
  return {shape, [](const config::Field& field) -> std::optional<TableId> {
            const std::optional<std::string> text = field.Text();
            if (!text) return std::nullopt;
            if (text->contains("{{"))
              return field.Fail("takes no template; give each table a connector of its own");
            std::vector<std::string> parts = absl::StrSplit(absl::StripAsciiWhitespace(*text), '.');
            if (parts.size() < 2) return field.Fail("must be namespace.name");
            for (const std::string& part : parts) {
              if (const absl::Status status = CheckName(part); !status.ok())
                return field.Fail(status.message());
            }
            return TableId{{parts.begin(), parts.end() - 1}, parts.back(), field.is_trusted()};
          }};
}

void DeclareWrites(Options& options, table::TableConfig& t) {
  const config::Type<size_t> word = config::Word({"append", "upsert"});
  const config::Type<table::Mode> mode = {
      word.shape, [word](const config::Field& field) -> std::optional<table::Mode> {
        // The nearest word would be upsert.
        if (field.node().text == "insert") return field.Fail("write append for that");
        return word.parse(field).transform(
            [](size_t i) { return i == 0 ? table::Mode::kInsert : table::Mode::kUpsert; });
      }};
  options.Add("mode", t.mode, mode, Default("append"),
              "`upsert` keeps one row a key, by [equality deletes](iceberg.md#upserts).");
  options.Add("key", t.key, config::ListOf(table::ColumnName(*t.store)),
              Unset("the table's identifier columns"), "For `upsert`.");
  options.Add("on_tombstone", t.on_tombstone,
              config::Choice<table::OnTombstone>({"delete", "ignore"}),
              Unset("`delete` for `upsert`, else `ignore`"),
              "For a record with a null value. Ignored ones count as filtered.");
}

constexpr table::StoreRules kIcebergRules = {.name = "Iceberg",
                                             .check_name = CheckName,
                                             .max_columns = 1000,
                                             .max_key_columns = 32,
                                             .declare_writes = DeclareWrites};

}  // namespace

void DeclareConfig(Options& options, Config& config) {
  options.Add("type", std::ignore, config::Word({"iceberg"}), config::Required(),
              "See [the Iceberg sink](iceberg.md).");
  options.Add("table", config.table, TableIdType(), config::Required(),
              "A namespace may have several levels.");
  options.Add("catalog.url", config.catalog.urls.emplace_back(), http::ServerUrlType(),
              config::Required(), "Of the REST catalog, without its `/v1`.");
  options.Add("catalog.warehouse", config.warehouse, config::Text(), Unset(),
              "For a catalog that serves several.");
  options.Add("catalog.auth", config.catalog.auth, http::AuthType(), Unset(),
              "How to [log in](#auth).");
  options.Add("catalog.timeout", config.catalog.settings.timeout,
              config::Duration(absl::Milliseconds(1), absl::Hours(1)), Default("30s"),
              "For one request.");
  options.Add("catalog.ca_file", config.catalog.settings.tls.ca, config::Path(),
              Unset("the system's"), "The PEM certificates to trust.");
  lake::DeclareConfig(options, kIcebergRules, config.shared);
  options.Add("s3.credentials", config.borrows_keys, config::Choice<bool>({"aws", "catalog"}),
              Default("aws"), "`catalog` uses [the keys that it lends](iceberg.md#logging-in).");
  options.Add("ledger_path", config.ledger_path, storage::LocationType(),
              Unset("`_oncesink` beside the table"),
              "Where [the ledger's files](iceberg.md#where-the-ledger-is) go.");
}

void CheckConfig(const Options& options, Config& config) {
  lake::CheckConfig(options, config.shared);
  // A key in a section is required only once the section is there.
  if (!options.Has("catalog")) options.Fail("catalog.url", "is required");
  if (!config.shared.upserts() && (options.Parsed("mode") || !options.Has("mode"))) {
    if (options.Has("key")) options.Fail("key", "needs mode upsert");
    if (config.shared.table.on_tombstone == table::OnTombstone::kDelete)
      options.Fail("on_tombstone", "needs mode upsert, since an append deletes nothing");
  }
  config.written = options.written();
  config.exposure = config::ExposureOf(options.Describe());
}

}  // namespace oncesink::iceberg_sink
