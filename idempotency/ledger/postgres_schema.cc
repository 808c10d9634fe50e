#include "idempotency/ledger/postgres_schema.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "clients/postgres/wire.h"

namespace oncesink {

std::string_view PostgresTypeOf(const PositionField& field) {
  constexpr std::array kNames = {"integer", "bigint", "text", "bytea"};
  return kNames.at(std::to_underlying(field.type));
}

std::string PostgresLedgerTables(std::string_view schema) {
  std::string position_columns;
  for (const PositionField& field : PositionFields())
    absl::StrAppend(&position_columns, "  ", field.name, " ", PostgresTypeOf(field),
                    " NOT NULL,\n");
  return absl::Substitute(R"(CREATE TABLE IF NOT EXISTS $0.connectors (
  ledger text PRIMARY KEY,
  format integer NOT NULL,
  scope text NOT NULL,
  id_hash text NOT NULL
);
CREATE TABLE IF NOT EXISTS $0.partitions (
  ledger text,
  topic text COLLATE "C",
  partition integer,
$1  owner text NOT NULL DEFAULT '',
  token text NOT NULL DEFAULT '',
  PRIMARY KEY (ledger, topic, partition)
) WITH (fillfactor = 30);
CREATE TABLE IF NOT EXISTS $0.chunks (
  ledger text,
  id bigint,
  topic text NOT NULL,
  partition integer NOT NULL,
  committed_ms bigint NOT NULL,
  entries bytea NOT NULL,
  PRIMARY KEY (ledger, id)
);
-- Fingerprints do not compress.
ALTER TABLE $0.chunks ALTER entries SET STORAGE EXTERNAL;
CREATE TABLE IF NOT EXISTS $0.dead_letters (
  ledger text,
  topic text COLLATE "C",
  partition integer,
  record_offset bigint,
  topic_id text COLLATE "C",
  timestamp_ms bigint NOT NULL,
  key bytea,
  value bytea,
  headers bytea NOT NULL,
  fingerprint bytea,
  reason text NOT NULL,
  rejected_ms bigint NOT NULL,
  PRIMARY KEY (ledger, topic, partition, record_offset, topic_id)
);
)",
                          postgres::QuoteName(schema), position_columns);
}

bool IsPostgresLedgerTable(std::string_view name) {
  return std::ranges::contains(kPostgresLedgerTables, name);
}

std::string PostgresLedgerSetup(std::string_view schema, std::string_view role) {
  return absl::Substitute(R"(CREATE SCHEMA IF NOT EXISTS $0;
$1GRANT USAGE ON SCHEMA $0 TO $2;
GRANT SELECT, INSERT, UPDATE, DELETE
  ON $0.connectors, $0.partitions, $0.chunks, $0.dead_letters TO $2;
)",
                          postgres::QuoteName(schema), PostgresLedgerTables(schema),
                          postgres::QuoteName(role));
}

}  // namespace oncesink
