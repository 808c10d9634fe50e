// Iceberg's own sink, and Tabular's, from which it came.

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/regex.h"
#include "connector/import/transforms.h"
#include "connector/import/translation.h"
#include "re2/re2.h"

namespace oncesink::importer {
namespace {

constexpr std::string_view kCdcField = "iceberg.tables.cdc-field";
constexpr std::string_view kUpsertMode = "iceberg.tables.upsert-mode-enabled";

std::string CatalogKey(std::string_view name) { return absl::StrCat("iceberg.catalog.", name); }

void CopyFromCatalog(Translation& t, std::string_view theirs, Json& object, std::string_view ours) {
  if (const std::optional<std::string> value = t.Take(CatalogKey(theirs))) object[ours] = *value;
}

// Java's client sends the client's name and password in the body, by default to the catalog itself.
Json OauthFor(Translation& t, const std::string& credential, std::string_view url) {
  static constexpr LazyRE2 kIdAndSecret = {R"(((?:\$\{[^}]*\}|[^:$]|\$[^{:])*):(.*))"};
  std::string id;
  std::string secret;
  if (!RE2::FullMatch(credential, *kIdAndSecret, &id, &secret)) {
    t.Lose(CatalogKey("credential"),
           "write the client's ID and its secret apart, in sink.catalog.auth");
  }
  Json auth = {{"type", "oauth2"},
               {"token_url", absl::StrCat(absl::StripSuffix(url, "/"), "/v1/oauth/tokens")},
               {"client_id", id},
               {"client_secret", secret},
               {"scope", "catalog"},
               {"credentials_in", "body"}};
  CopyFromCatalog(t, "oauth2-server-uri", auth, "token_url");
  CopyFromCatalog(t, "scope", auth, "scope");
  CopyFromCatalog(t, "audience", auth, "audience");
  return auth;
}

// Returns null for a catalog that is asked with no login.
Json CatalogAuthFor(Translation& t, std::string_view url) {
  std::string type = t.TakeWord(CatalogKey("rest.auth.type"), "oauth2");
  if (t.TakeFlag(CatalogKey("rest.sigv4-enabled"))) type = "sigv4";
  Json auth;
  if (type == "sigv4") {
    auth = {{"type", "aws_sigv4"}, {"service", "execute-api"}};
    CopyFromCatalog(t, "rest.signing-name", auth, "service");
    CopyFromCatalog(t, "rest.signing-region", auth, "region");
  } else if (type == "basic") {
    auth = {{"type", "basic"}};
    CopyFromCatalog(t, "rest.auth.basic.username", auth, "user");
    CopyFromCatalog(t, "rest.auth.basic.password", auth, "password");
  } else if (type == "oauth2") {
    if (const auto credential = t.Take(CatalogKey("credential"))) {
      auth = OauthFor(t, *credential, url);
    } else if (const auto token = t.Take(CatalogKey("token"))) {
      auth = {{"type", "bearer"}, {"token", *token}};
    }
  } else if (type != "none") {
    t.Lose(CatalogKey("rest.auth.type"), "only none, basic, oauth2 and sigv4 have counterparts");
  }
  return auth;
}

absl::Status TranslateIcebergCatalog(Translation& t) {
  const std::optional<std::string> catalog_class = t.Take(CatalogKey("catalog-impl"));
  const std::string type = t.TakeWord(CatalogKey("type"), "hive");
  const std::optional<std::string> url = t.Take(CatalogKey("uri"));
  Json catalog;
  if (catalog_class ? catalog_class->ends_with(".RESTCatalog") : type == "rest") {
    if (!url) return BadData(CatalogKey("uri"), ": is required");
    catalog["url"] = *url;
    CopyFromCatalog(t, "warehouse", catalog, "warehouse");
    if (const Json auth = CatalogAuthFor(t, *url); !auth.is_null()) catalog["auth"] = auth;
  } else {
    t.Lose(CatalogKey(catalog_class ? "catalog-impl" : "type"),
           "only a REST catalog can be used; give this catalog's REST address in sink.catalog");
    t.Take(CatalogKey("warehouse"));
    catalog["url"] = "${env:ICEBERG_URL}";
  }
  t.sink = {{"type", "iceberg"}, {"catalog", catalog}};
  return absl::OkStatus();
}

void TranslateIcebergStorage(Translation& t) {
  static constexpr LazyRE2 kReachesS3OrFolders = {R"(.*\.(S3|Resolving|Hadoop)FileIO)"};
  const std::optional<std::string> file_class = t.Take(CatalogKey("io-impl"));
  if (file_class && !RE2::FullMatch(*file_class, *kReachesS3OrFolders))
    t.Lose(CatalogKey("io-impl"), "a table must be on S3 or in a folder");
  Json aws;
  CopyFromCatalog(t, "client.region", aws, "region");
  CopyFromCatalog(t, "s3.access-key-id", aws, "access_key_id");
  CopyFromCatalog(t, "s3.secret-access-key", aws, "secret_access_key");
  CopyFromCatalog(t, "s3.session-token", aws, "session_token");
  if (!aws.is_null()) t.connector["aws"] = aws;
  Json s3;
  CopyFromCatalog(t, "s3.endpoint", s3, "endpoint");
  if (t.TakeFlag(CatalogKey("s3.path-style-access"))) s3["path_style"] = true;
  const std::string delegation_key = CatalogKey("header.X-Iceberg-Access-Delegation");
  const std::string delegation = t.TakeWord(delegation_key, "");
  if (delegation.contains("vended-credentials")) {
    s3["credentials"] = "catalog";
  } else if (!delegation.empty()) {
    t.Lose(delegation_key, "the catalog may lend keys, but cannot sign requests for the worker");
  } else if (!aws.contains("access_key_id")) {
    t.Note("aws",
           "S3's keys come from the usual variables and files; if the catalog lends them, set "
           "sink.s3.credentials to \"catalog\"");
  }
  if (!s3.is_null()) t.sink["s3"] = s3;
}

// Returns the table's name.
absl::StatusOr<std::string> ChooseIcebergTable(Translation& t) {
  const std::vector<std::string> tables = t.TakeList("iceberg.tables");
  if (t.TakeFlag("iceberg.tables.dynamic-enabled")) {
    t.Lose("iceberg.tables.dynamic-enabled",
           "a connector writes one table; make one for each, with a filter on the route's field");
    t.Take("iceberg.tables.route-field");
    return "${env:ICEBERG_TABLE}";
  }
  if (tables.empty()) return BadData("iceberg.tables: is required");
  if (tables.size() > 1) {
    t.Lose("iceberg.tables",
           "a connector writes one table, here the first; import the config once for each, and "
           "give each output a name of its own");
  }
  for (size_t i = 1; i < tables.size(); ++i) t.DropAll("iceberg.table." + tables[i] + ".");
  return tables[0];
}

// Returns the key that holds a setting for this table, and drops the default that it overrides.
std::string KeyForTable(Translation& t, std::string_view table, std::string_view setting) {
  std::string own = absl::StrCat("iceberg.table.", table, ".", setting);
  std::string general = absl::StrCat("iceberg.tables.default-", setting);
  if (!t.keys.contains(own)) return general;
  t.Take(general);
  return own;
}

std::string SelectorForPath(std::string_view path) {
  std::string selector = "value";
  for (const std::string_view name : absl::StrSplit(path, '.'))
    selector = SelectorFor(selector, name);
  return selector;
}

// Connect routes after its transforms, so this is a step and not the connector's filter.
void TranslateIcebergRoute(Translation& t, std::string_view table) {
  const std::string regex_key = absl::StrCat("iceberg.table.", table, ".route-regex");
  const std::optional<std::string> regex = t.Take(regex_key);
  const std::optional<std::string> field = t.Take("iceberg.tables.route-field");
  if (!field) return;
  if (!regex) return t.Lose(regex_key, "is missing, so Connect sent this table nothing");
  if (!regex->contains("${") && !Regex::Parse(*regex).ok())
    return t.Lose(regex_key, "is not an RE2 pattern, which has no lookaround");
  const Json is_for_another = {
      {"field", SelectorForPath(*field)}, {"matches", "^(?:" + *regex + ")$"}, {"not", true}};
  t.AddStep({{"type", "skip"}, {"filter", Json::array({is_for_another})}});
}

// Connect writes "bucket(id, 8)" and "days(at)" for our "bucket(8, id)" and "day(at)".
std::optional<std::string> PartitionFieldFor(std::string_view theirs) {
  static constexpr LazyRE2 kByTime = {R"((year|month|day|hour)s?\(\s*([^.,()]+?)\s*\))"};
  static constexpr LazyRE2 kByWidth = {R"((bucket|truncate)\(\s*([^.,()]+?)\s*,\s*(\d+)\s*\))"};
  std::string function;
  std::string column;
  std::string width;
  if (RE2::FullMatch(theirs, *kByTime, &function, &column))
    return absl::StrCat(function, "(", column, ")");
  if (RE2::FullMatch(theirs, *kByWidth, &function, &column, &width))
    return absl::StrCat(function, "(", width, ", ", column, ")");
  if (theirs.find_first_of(".()") != std::string_view::npos) return std::nullopt;
  return std::string(theirs);
}

void TranslateIcebergPartitioning(Translation& t, const std::string& key) {
  static constexpr LazyRE2 kNextField = {R"([\s,]*((?:[^,(]|\([^)]*\)?)+?)\s*(?:,|$))"};
  const std::string list = t.Take(key).value_or("");
  std::string_view rest = list;
  for (std::string field; RE2::Consume(&rest, *kNextField, &field);) {
    if (const std::optional<std::string> ours = PartitionFieldFor(field)) {
      t.sink["partition_by"].push_back(*ours);
    } else {
      t.Lose(key, field + " is not a top-level column, or one of Iceberg's transforms of one");
    }
  }
}

void TranslateIcebergSchema(Translation& t, std::string_view table) {
  const bool evolves = t.TakeFlag("iceberg.tables.evolve-schema-enabled");
  t.sink["on_unknown_field"] = evolves ? "add_column" : "ignore";
  t.sink["time_zone"] = "UTC";
  t.Note("sink.time_units",
         "Connect reads a bare number as ms in a time's column, and as days in a date's; name "
         "such columns here");
  if (evolves) {
    t.Note("iceberg.tables.evolve-schema-enabled",
           "only top-level columns are added, and none is widened or made optional; a record "
           "that needs more is rejected");
  }
  const std::string partitioning_key = KeyForTable(t, table, "partition-by");
  if (!t.TakeFlag("iceberg.tables.auto-create-enabled")) {
    t.Take(partitioning_key);
    t.DropAll("iceberg.tables.auto-create-props.");
    return;
  }
  t.sink["create"] = true;
  t.Note("iceberg.tables.auto-create-enabled",
         "a new table may get other types than Connect gave it; oncesink preview shows them");
  TranslateIcebergPartitioning(t, partitioning_key);
  constexpr std::string_view kVersion = "iceberg.tables.auto-create-props.format-version";
  if (t.TakeWord(kVersion, "2") != "2") t.Lose(kVersion, "only version 2 is written");
}

void TranslateIcebergFiles(Translation& t, const std::string& prefix) {
  if (t.TakeWord(prefix + "write.format.default", "parquet") != "parquet")
    t.Lose(prefix + "write.format.default", "only Parquet is written");
  const std::string codec = t.TakeWord(prefix + "write.parquet.compression-codec", "zstd");
  if (codec == "snappy" || codec == "uncompressed") {
    t.sink["compression"] = codec == "snappy" ? "snappy" : "none";
  } else if (codec != "zstd") {
    t.Lose(prefix + "write.parquet.compression-codec", "sink.compression is zstd, snappy or none");
  }
  if (t.Take(prefix + "write.target-file-size-bytes")) {
    t.Note(prefix + "write.target-file-size-bytes",
           "is left out; sink.max_file_bytes is its counterpart, and takes as much memory");
  }
}

void TranslateIcebergCommits(Translation& t, std::string_view table) {
  const std::string branch_key = KeyForTable(t, table, "commit-branch");
  if (t.Take(branch_key).value_or("main") != "main") t.Lose(branch_key, "only main is written");
  t.connector["batch"]["linger"] =
      t.Take("iceberg.control.commit.interval-ms").value_or("300000") + "ms";
  if (t.connector.erase("tasks") > 0)
    t.Note("tasks.max", "is left out, since tasks would contend for the table's commits");
  t.Note("start",
         "Connect stores offsets shortly before it commits their rows; stop it between two "
         "commits, after the table has got its snapshot");
}

// Returns the table's name.
absl::StatusOr<std::string> TranslateIcebergAppends(Translation& t) {
  RETURN_IF_ERROR(TranslateIcebergCatalog(t));
  ASSIGN_OR_RETURN(std::string table, ChooseIcebergTable(t));
  t.sink["table"] = table;
  TranslateIcebergStorage(t);
  TranslateIcebergRoute(t, table);
  TranslateIcebergSchema(t, table);
  TranslateIcebergCommits(t, table);
  if (t.has_envelope()) t.connector["on_truncate"] = "ignore";
  return table;
}

absl::Status TranslateApacheIceberg(Translation& t) {
  ASSIGN_OR_RETURN(const std::string table, TranslateIcebergAppends(t));
  TranslateIcebergFiles(t, "iceberg.tables.write-props.");
  if (const auto group = t.Take("iceberg.connect.group-id"))
    t.connector["start"] = "group:" + *group;
  for (const std::string& key :
       {std::string(kCdcField), std::string(kUpsertMode), KeyForTable(t, table, "id-columns")}) {
    if (t.TakeWord(key, "false") != "false")
      t.Note(key, "is left out, since Apache's sink only appends; to replace rows, set sink.mode");
  }
  return absl::OkStatus();
}

// A field says which records are deletes. Connect ignores real tombstones all the same.
void TranslateCdcField(Translation& t, std::string_view field) {
  const Json is_delete = {{"field", SelectorForPath(field)}, {"matches", R"(^\s*[dD])"}};
  t.AddStep({{"type", "skip"}, {"filter", Json::array({Exists("value", false)})}});
  t.AddStep({{"type", "delete"}, {"filter", Json::array({is_delete})}});
  t.Note(kCdcField, "an insert now replaces a row that has its key, where Connect kept both");
}

absl::Status TranslateTabularIceberg(Translation& t) {
  ASSIGN_OR_RETURN(const std::string table, TranslateIcebergAppends(t));
  TranslateIcebergFiles(t, "iceberg.table.write-props.");
  // The offsets in Connect's own group are only this sink's fallback, and may be behind.
  t.Take("iceberg.connect.group-id");
  t.connector["start"] =
      "group:" +
      t.Take("iceberg.control.group-id").value_or("cg-control-" + t.connector.value("name", ""));
  t.Note("start", "that group has no members, so nothing checks that Connect has stopped");
  const std::vector<std::string> key = t.TakeList(KeyForTable(t, table, "id-columns"));
  const std::optional<std::string> cdc_field = t.Take(kCdcField);
  if (!t.TakeFlag(kUpsertMode) && !cdc_field) return absl::OkStatus();
  t.sink["mode"] = "upsert";
  if (!key.empty()) t.sink["key"] = key;
  t.sink["on_tombstone"] = cdc_field ? "delete" : "ignore";
  if (cdc_field) TranslateCdcField(t, *cdc_field);
  return absl::OkStatus();
}

void NoteThatNullDoesNotDelete(Translation& t) { t.sink_deletes = false; }

// Most are about the control topic and its clients, whose work the ledger does.
constexpr std::string_view kMootForIceberg =
    R"(iceberg\.(control\..*|coordinator.*|kafka\..*|catalog)"
    R"(|catalog\.(http-client\..*|rest\.client\..*|cache.*|token-(refresh|exchange)-enabled)"
    R"(|rest-metrics-reporting-enabled|s3\.(multipart\..*|retry\..*|staging-dir)))"
    R"(|tables\.(schema-(force-optional|case-insensitive)|replace-null-with-default)))";
constexpr std::string_view kEffectiveForIceberg = R"(iceberg\.(catalog\.|hadoop|table).*)";

}  // namespace

SinkTranslator ApacheIceberg() {
  return {NoteThatNullDoesNotDelete, TranslateApacheIceberg, kMootForIceberg, kEffectiveForIceberg};
}

SinkTranslator TabularIceberg() {
  return {NoteThatNullDoesNotDelete, TranslateTabularIceberg, kMootForIceberg,
          kEffectiveForIceberg};
}

}  // namespace oncesink::importer
