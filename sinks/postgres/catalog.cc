#include "sinks/postgres/catalog.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "record/decimal.h"

namespace oncesink::postgres_sink {
namespace {

using postgres::Result;
using postgres::TextParam;

// For a role named like the ledger's schema, making the ledger puts that schema first in the path.
constexpr std::string_view kSearchPath = R"(
  SELECT nspname, row_number() OVER (ORDER BY nspname = $1 AND nspname <> 'public', place)
         AS place
  FROM unnest(current_schemas(false)) WITH ORDINALITY path(nspname, place)
  WHERE left(nspname, 3) <> 'pg_')";

// The types of SqlType::parts, for a row t of pg_type. Before version 14 there are no multiranges.
constexpr std::string_view kParts = R"(
  CASE typtype
    WHEN 'r' THEN ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid)
    WHEN 'm' THEN ARRAY(SELECT rngtypid FROM pg_range r
                        WHERE to_jsonb(r) ->> 'rngmultitypid' = t.oid::text)
    WHEN 'c' THEN ARRAY(SELECT atttypid FROM pg_attribute
                        WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped
                        ORDER BY attnum) END)";

SqlType::Kind KindOf(std::string_view typtype, bool is_hstore) {
  using enum SqlType::Kind;
  if (typtype == "e") return kEnum;
  if (typtype == "r") return kRange;
  if (typtype == "m") return kMultirange;
  if (typtype == "c") return kComposite;
  return is_hstore ? kHstore : kPlain;
}

// Returns the places of the columns with these numbers.
std::vector<size_t> PlacesOf(std::string_view listed, const Table& table) {
  const std::vector<std::string> numbers = absl::StrSplit(listed, ' ');
  std::vector<size_t> places;
  for (size_t place = 0; place < table.columns.size(); ++place) {
    if (std::ranges::contains(numbers, absl::StrCat(table.columns[place].number)))
      places.push_back(place);
  }
  return places;
}

// Row `of[oid]` of the query in Catalog::Types.
SqlType Peel(const Result& rows, const std::map<Oid, int>& of, Oid oid, int32_t modifier) {
  const int row = of.at(oid);
  if (rows.Bytes(row, 1) == "d") {
    SqlType base =
        Peel(rows, of, static_cast<Oid>(rows.Int(row, 2)), static_cast<int32_t>(rows.Int(row, 3)));
    base.is_domain = true;
    return base;
  }
  SqlType type = {.oid = oid,
                  .modifier = modifier,
                  .name = rows.String(row, 4),
                  .kind = KindOf(rows.Bytes(row, 1), rows.Bool(row, 7)),
                  .category = rows.Bytes(row, 8)[0],
                  .money_point = rows.Bytes(row, 9)[0],
                  .money_scale = static_cast<int>(rows.Int(row, 10)),
                  .delimiter = rows.Bytes(row, 5)[0]};
  if (const auto element = static_cast<Oid>(rows.Int(row, 6)))
    type.element = std::make_shared<SqlType>(Peel(rows, of, element, modifier));
  const std::vector<std::string_view> modifiers = absl::StrSplit(rows.Bytes(row, 12), ' ');
  for (const std::string_view part : absl::StrSplit(rows.Bytes(row, 11), ' ', absl::SkipEmpty())) {
    const int64_t own = ParseInt64(modifiers.at(type.parts.size())).value_or(-1);
    type.parts.push_back(
        Peel(rows, of, static_cast<Oid>(ParseInt64(part).value_or(0)), static_cast<int32_t>(own)));
  }
  return type;
}

}  // namespace

absl::StatusOr<std::optional<TableName>> Catalog::Find(const TableName& wanted) {
  ASSIGN_OR_RETURN(const Result found, db_.Run(absl::StrCat(R"(
    SELECT n.nspname, relname, relname = $3::text AND $2::text IN ('', n.nspname) AS exact
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace LEFT JOIN ()",
                                                            kSearchPath, R"() path USING (nspname)
    WHERE lower(relname) = lower($3) AND relkind IN ('r', 'p', 'v', 'm', 'f')
      AND CASE WHEN $2 = '' THEN place IS NOT NULL
               WHEN EXISTS (SELECT FROM pg_namespace WHERE nspname = $2) THEN n.nspname = $2
               ELSE lower(n.nspname) = lower($2) END
    ORDER BY exact DESC, place)"),
                                               {TextParam(ledger_schema_), TextParam(wanted.schema),
                                                TextParam(wanted.name)}));
  if (found.rows() == 0 || (found.rows() > 1 && !found.Bool(0, 2))) return std::nullopt;
  return TableName{found.String(0, 0), found.String(0, 1)};
}

absl::StatusOr<std::string> Catalog::DefaultSchema() {
  ASSIGN_OR_RETURN(const Result path,
                   db_.Run(absl::StrCat(kSearchPath, " ORDER BY 2"), {TextParam(ledger_schema_)}));
  if (path.rows() == 0)
    return NeedsOperator("this role's search_path has no schema; write sink.table as schema.table");
  return path.String(0, 0);
}

absl::StatusOr<bool> Catalog::CanCreateIn(const std::string& schema) {
  ASSIGN_OR_RETURN(
      const Result allowed,
      db_.Run("SELECT FROM pg_namespace WHERE nspname = $1 AND has_schema_privilege(oid, 'CREATE')",
              {TextParam(schema)}));
  return allowed.rows() > 0;
}

absl::StatusOr<bool> Catalog::IsTaken(const TableName& name) {
  ASSIGN_OR_RETURN(const Result taken,
                   db_.Run("SELECT to_regclass($1) IS NOT NULL OR to_regtype($1) IS NOT NULL",
                           {TextParam(InSql(name))}));
  return taken.Bool(0, 0);
}

std::string Catalog::PinStatement(absl::Span<const TableName> names) {
  const auto only = [](std::string* out, const TableName& name) {
    absl::StrAppend(out, "ONLY ", InSql(name));
  };
  return absl::StrCat("LOCK ", absl::StrJoin(names, ", ", only), " IN ROW EXCLUSIVE MODE");
}

// Any change to a catalog row gives it a new xmin.
std::string Catalog::SignaturesStatement(absl::Span<const TableName> names) {
  std::vector<std::string> quoted;
  for (const TableName& name : names) quoted.push_back(InSql(name));
  return absl::StrCat(R"(
    SELECT concat(t, current_setting('lc_monetary'), (SELECT xmin FROM pg_class WHERE oid = t),
                  ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = t AND attnum > 0),
                  ARRAY(SELECT xmin FROM pg_index WHERE indrelid = t),
                  ARRAY(SELECT xmin FROM pg_trigger WHERE tgrelid = t),
                  ARRAY(SELECT xmin FROM pg_constraint WHERE conrelid = t))
    FROM unnest()",
                      postgres::TextArray(quoted), "::regclass[]::oid[]) t");
}

absl::StatusOr<Table> Catalog::Load(const TableName& name) {
  // The signature comes first: if the table changes meanwhile, it is the older, and fails to match.
  ASSIGN_OR_RETURN(const Result signature, db_.Run(SignaturesStatement({name})));
  Table table = {name, signature.String(0, 0)};
  RETURN_IF_ERROR(LoadTraits(table));
  RETURN_IF_ERROR(LoadColumns(table));
  RETURN_IF_ERROR(LoadIndexes(table));
  if (!table.has_foreign_keys) return table;
  RETURN_IF_ERROR(LoadParents(table));
  RETURN_IF_ERROR(LoadReferences(table));
  return table;
}

absl::Status Catalog::LoadTraits(Table& table) {
  ASSIGN_OR_RETURN(const Result row, db_.Run(R"(
    WITH family AS (SELECT $1::regclass AS id UNION SELECT relid FROM pg_partition_tree($1::regclass)),
    triggers AS (
      SELECT tgtype & 3 = 3 AS before_row FROM pg_trigger JOIN family ON tgrelid = id
      WHERE NOT tgisinternal AND tgenabled <> 'D'),
    links AS (
      SELECT conrelid IN (TABLE family) AS outgoing, confrelid IN (TABLE family) AS incoming
      FROM pg_constraint WHERE contype = 'f')
    SELECT relkind IN ('r', 'p'), relpersistence <> 'p', row_security_active(oid),
      EXISTS (SELECT FROM links WHERE outgoing OR incoming), EXISTS (TABLE triggers),
      EXISTS (TABLE triggers) OR EXISTS (
        SELECT FROM pg_index JOIN family ON indrelid = id WHERE indisunique OR indisexclusion
        GROUP BY indrelid HAVING count(*) > 1 OR bool_or(indisexclusion)),
      relhasrules OR EXISTS (SELECT FROM triggers WHERE NOT before_row)
        OR EXISTS (SELECT FROM links WHERE outgoing AND incoming)
        OR EXISTS (SELECT FROM pg_index JOIN family ON indrelid = id WHERE NOT indimmediate),
      current_setting('wal_level') = 'logical' OR EXISTS (
        SELECT FROM pg_index JOIN family ON indrelid = id JOIN pg_class i ON i.oid = indexrelid
        JOIN pg_am am ON am.oid = i.relam WHERE indexprs IS NOT NULL OR indpred IS NOT NULL OR amname <> 'btree'),
      EXISTS (SELECT FROM pg_index JOIN family ON indrelid = id WHERE indisexclusion),
      has_table_privilege(oid, 'SELECT'), has_table_privilege(oid, 'INSERT'),
      has_table_privilege(oid, 'UPDATE'), has_table_privilege(oid, 'DELETE'), pg_has_role(relowner, 'USAGE')
    FROM pg_class WHERE oid = $1::regclass)",
                                             {TextParam(InSql(table.name))}));
  if (!row.Bool(0, 0)) {
    return BadData(table.name.shown(),
                   " is a view or a foreign table; name the table behind it, or use mode sql");
  }
  int column = 1;
  for (bool* trait : {&table.unlogged, &table.row_security, &table.has_foreign_keys,
                      &table.has_triggers, &table.order_matters, &table.statements_matter,
                      &table.versions_matter, &table.has_exclusion, &table.can_select,
                      &table.can_insert, &table.can_update, &table.can_delete, &table.is_owner}) {
    *trait = row.Bool(0, column++);
  }
  return absl::OkStatus();
}

absl::Status Catalog::LoadColumns(Table& table) {
  ASSIGN_OR_RETURN(const Result rows, db_.Run(R"(
    SELECT attname, format_type(atttypid, atttypmod), atttypid, atttypmod, attnum,
      attnotnull OR typnotnull, atthasdef OR attidentity <> '' OR typdefault IS NOT NULL,
      attgenerated <> '', attidentity = 'a',
      attidentity <> '' OR coalesce(pg_get_expr(adbin, adrelid) LIKE '%nextval(%', false),
      EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'c' AND attnum = ANY(conkey)),
      coalesce(collisdeterministic, true),
      attidentity = '' AND NOT has_sequence_privilege(pg_get_serial_sequence(attrelid::regclass::text, attname), 'USAGE'),
      EXISTS (SELECT FROM pg_constraint WHERE confrelid = attrelid AND attnum = ANY(confkey))
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    LEFT JOIN pg_collation c ON c.oid = attcollation
    WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum)",
                                              {TextParam(InSql(table.name))}));
  std::vector<Oid> oids(rows.rows());
  std::vector<int32_t> modifiers(rows.rows());
  for (int i = 0; i < rows.rows(); ++i) {
    oids[i] = static_cast<Oid>(rows.Int(i, 2));
    modifiers[i] = static_cast<int32_t>(rows.Int(i, 3));
  }
  ASSIGN_OR_RETURN(const std::vector<SqlType> types, Types(oids, modifiers));
  for (int i = 0; i < rows.rows(); ++i) {
    table.columns.push_back({rows.String(i, 0), rows.String(i, 1), types[i],
                             static_cast<int>(rows.Int(i, 4)), rows.Bool(i, 5), rows.Bool(i, 6),
                             rows.Bool(i, 7), rows.Bool(i, 8), rows.Bool(i, 9), rows.Bool(i, 10),
                             rows.Bool(i, 11), rows.Bool(i, 12), rows.Bool(i, 13)});
  }
  return absl::OkStatus();
}

absl::Status Catalog::LoadIndexes(Table& table) {
  ASSIGN_OR_RETURN(const Result rows, db_.Run(R"(
    SELECT array_to_string(indkey[0:indnkeyatts - 1], ' '), indisprimary,
           indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL
    FROM pg_index WHERE indrelid = $1::regclass AND indisunique)",
                                              {TextParam(InSql(table.name))}));
  for (int i = 0; i < rows.rows(); ++i) {
    table.unique_indexes.push_back({.columns = PlacesOf(rows.Bytes(i, 0), table),
                                    .primary = rows.Bool(i, 1),
                                    .finds_rows = rows.Bool(i, 2)});
  }
  return absl::OkStatus();
}

absl::Status Catalog::LoadParents(Table& table) {
  ASSIGN_OR_RETURN(const Result rows, db_.Run(R"(
    SELECT array_to_string(conkey, ' '),
           format('%s AND NOT EXISTS (SELECT FROM %s p WHERE %s)',
                  string_agg(format('s.%I IS NOT NULL', own.attname), ' AND '), confrelid::regclass,
                  string_agg(format('p.%I = s.%I', theirs.attname, own.attname), ' AND '))
    FROM pg_constraint c CROSS JOIN unnest(conkey, confkey) pair(own_number, their_number)
    JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, own_number)
    JOIN pg_attribute theirs ON (theirs.attrelid, theirs.attnum) = (confrelid, their_number)
    WHERE conrelid = $1::regclass AND conparentid = 0 AND has_table_privilege(confrelid, 'SELECT')
      AND has_schema_privilege((SELECT relnamespace FROM pg_class WHERE oid = confrelid), 'USAGE')
      AND NOT row_security_active(confrelid)
    GROUP BY c.oid, conkey, confrelid)",
                                              {TextParam(InSql(table.name))}));
  for (int i = 0; i < rows.rows(); ++i)
    table.parents.push_back({PlacesOf(rows.Bytes(i, 0), table), rows.String(i, 1)});
  return absl::OkStatus();
}

absl::Status Catalog::LoadReferences(Table& table) {
  ASSIGN_OR_RETURN(const Result rows, db_.Run(R"(
    SELECT c.oid, nspname, relname, convalidated, own.attname, theirs.attname
    FROM pg_constraint c CROSS JOIN unnest(conkey, confkey) pair(own_number, their_number)
    JOIN pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, own_number)
    JOIN pg_attribute theirs ON (theirs.attrelid, theirs.attnum) = (confrelid, their_number)
    JOIN pg_class other ON other.oid = confrelid JOIN pg_namespace n ON n.oid = relnamespace
    WHERE conrelid = $1::regclass AND conparentid = 0 ORDER BY c.oid)",
                                              {TextParam(InSql(table.name))}));
  for (int i = 0; i < rows.rows(); ++i) {
    if (i == 0 || rows.Int(i, 0) != rows.Int(i - 1, 0))
      table.references.push_back({{rows.String(i, 1), rows.String(i, 2)}, {}, rows.Bool(i, 3)});
    table.references.back().columns[rows.String(i, 4)] = rows.String(i, 5);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SqlType>> Catalog::Types(absl::Span<const Oid> oids,
                                                    absl::Span<const int32_t> modifiers) {
  ASSIGN_OR_RETURN(const Result rows,
                   db_.Run(absl::StrCat(R"(
    WITH RECURSIVE reached(id) AS (
      SELECT unnest($1::oid[])
      UNION SELECT unnest(ARRAY[typbasetype, typelem] || )",
                                        kParts, R"()
            FROM pg_type t JOIN reached ON oid = id)
    SELECT oid, typtype, typbasetype, typtypmod, format_type(oid, -1), typdelim,
           CASE WHEN typinput = 'array_in'::regproc THEN typelem END,
           EXISTS (SELECT FROM pg_proc WHERE oid = typinput AND proname = 'hstore_in'), typcategory,
           coalesce(substring((1 / 9.0)::money::text FROM '0([.,])1'), '.'), scale(0::money::numeric),
           coalesce(array_to_string()",
                                        kParts, R"(, ' '), ''),
           array_to_string(ARRAY(SELECT atttypmod FROM pg_attribute WHERE attrelid = typrelid
                                 AND attnum > 0 AND NOT attisdropped ORDER BY attnum), ' ')
    FROM pg_type t JOIN reached ON oid = id)"),
                           {TextParam(absl::StrCat("{", absl::StrJoin(oids, ","), "}"))}));
  std::map<Oid, int> row_of;
  for (int i = 0; i < rows.rows(); ++i) row_of[static_cast<Oid>(rows.Int(i, 0))] = i;
  std::vector<SqlType> types;
  for (size_t i = 0; i < oids.size(); ++i) {
    if (!row_of.contains(oids[i]))
      return Unavailable("a type was dropped while the catalog was read");
    types.push_back(Peel(rows, row_of, oids[i], modifiers.empty() ? -1 : modifiers[i]));
    types.back().declared_oid = oids[i];
  }
  return types;
}

}  // namespace oncesink::postgres_sink
