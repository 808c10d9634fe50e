// What the server's catalog says about types and tables.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "clients/postgres/connection.h"
#include "sinks/postgres/names.h"
#include "sinks/table/schema.h"

namespace oncesink::postgres_sink {

// A type with its domains peeled off. The server applies their constraints.
struct SqlType {
  enum class Kind { kPlain, kEnum, kRange, kMultirange, kComposite, kHstore };

  Oid oid = 0;
  int32_t modifier = -1;  // Such as varchar's length.
  // Without the modifier: a cast to varchar(n) would cut silently, where an assignment refuses.
  std::string name;
  Kind kind = Kind::kPlain;
  char category = 'U';  // As in pg_type.
  bool is_domain = false;
  // Money's decimal point and the digits after it, by the server's lc_monetary.
  char money_point = '.';
  int money_scale = 2;
  // A range's bound, a multirange's range, or a composite's fields.
  std::vector<SqlType> parts;
  char delimiter = ',';
  std::shared_ptr<const SqlType> element;  // Of an array.
  Oid declared_oid = 0;                    // Before the domains were peeled off.
};

// One column, with all that decides how rows may be written to it.
struct Column {
  std::string name;
  std::string declared_type;
  SqlType type;
  int number = 0;
  bool not_null = false;
  bool has_default = false;
  bool generated = false;
  bool always_identity = false;
  bool uses_sequence = false;
  bool checked = false;  // A CHECK constraint reads it.
  bool exact_collation = true;
  bool lacks_sequence_right = false;
  bool referenced = false;  // By a foreign key.

  bool is_required() const { return not_null && !has_default && !generated; }
};

// A foreign key of a table whose parent this role may read.
struct Parent {
  std::vector<size_t> columns;
  std::string is_orphan;  // It is a condition on a row named s.
};

// Any foreign key of a table.
struct Reference {
  TableName to;
  std::map<std::string, std::string> columns;  // They lead from its own to the other table's.
  bool is_valid = false;
};

// One table, as it was when the catalog was read.
struct Table {
  TableName name;
  std::string signature;  // Changes with the table's definition.
  std::vector<Column> columns;
  // An index finds rows if ON CONFLICT can use it: it is valid, whole, immediate and on plain
  // columns.
  std::vector<table::UniqueIndex> unique_indexes;

  std::vector<Parent> parents;
  std::vector<Reference> references;
  bool unlogged = false;
  bool row_security = false;
  bool has_foreign_keys = false;  // To it, or from it.
  bool has_triggers = false;
  // A row's fate may depend on rows with other keys that were written before it.
  bool order_matters = false;
  // Something runs at the end of a statement, and would see rows that are yet to come.
  bool statements_matter = false;
  // An index computes on each version of a row, or logical replication shows each to its readers.
  bool versions_matter = false;
  bool has_exclusion = false;
  bool can_select = false, can_insert = false, can_update = false, can_delete = false,
       is_owner = false;
};

// One thread at a time uses it.
class Catalog {
 public:
  // Tables in `ledger_schema` are found only if no other schema in the search path has them.
  Catalog(postgres::Connection& db, std::string ledger_schema)
      : db_(db), ledger_schema_(std::move(ledger_schema)) {}

  // Returns the table of exactly that name, else the only one that matches ignoring case.
  absl::StatusOr<std::optional<TableName>> Find(const TableName& wanted);
  // Returns where a table with no schema is made.
  absl::StatusOr<std::string> DefaultSchema();
  absl::StatusOr<bool> CanCreateIn(const std::string& schema);

  // Returns whether something else, such as an index or a type, has the name.
  absl::StatusOr<bool> IsTaken(const TableName& name);

  absl::StatusOr<Table> Load(const TableName& name);
  // These return a statement. The first keeps the definitions as they are until the transaction
  // ends. The second gives a row with each one's signature.
  static std::string PinStatement(absl::Span<const TableName> names);
  static std::string SignaturesStatement(absl::Span<const TableName> names);

  absl::StatusOr<std::vector<SqlType>> Types(absl::Span<const Oid> oids,
                                             absl::Span<const int32_t> modifiers);

 private:
  absl::Status LoadTraits(Table& table);
  absl::Status LoadColumns(Table& table);
  absl::Status LoadIndexes(Table& table);
  absl::Status LoadParents(Table& table);
  absl::Status LoadReferences(Table& table);

  postgres::Connection& db_;
  const std::string ledger_schema_;
};

}  // namespace oncesink::postgres_sink
