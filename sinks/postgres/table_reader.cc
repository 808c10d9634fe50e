#include "sinks/postgres/table_reader.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace oncesink::postgres_sink {
namespace {

constexpr size_t kLongestLabel = 100;

// It asks of table $0, whose name is $1 and whose parent is $2, and of its partitions. The bits of
// tgtype are those of a row trigger that runs before the write.
constexpr std::string_view kOtherInfluences = R"(
  WITH RECURSIVE own(oid) AS (
    SELECT $0::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN own ON inhparent = own.oid)
  SELECT
    EXISTS (SELECT FROM pg_class JOIN own USING (oid)
            WHERE relfilenode NOT IN (0, pg_relation_filenode(oid))),
    EXISTS (SELECT FROM pg_trigger JOIN own ON own.oid = tgrelid JOIN pg_proc p ON p.oid = tgfoid
            WHERE NOT tgisinternal AND tgenabled <> 'D'
              AND (tgtype & 3 = 3 OR strpos(lower(prosrc), lower($1)) > 0)),
    EXISTS (SELECT FROM pg_rewrite WHERE ev_class = $0::regclass),
    EXISTS (SELECT FROM pg_constraint
            WHERE conrelid = $0::regclass AND contype = 'f' AND confrelid <> $2::regclass
              AND (confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'))),
    row_security_active($0::regclass))";

// Its equal values may have other bytes, as "A" and "a" do in citext.
bool ComparesLoosely(const Column& column) {
  return !column.exact_collation || (column.type.category == 'S' && NeedsServerForm(column.type)) ||
         column.type.oid == postgres::oid::kInterval || column.type.oid == postgres::oid::kJsonb;
}

}  // namespace

TableReader::TableReader(uint32_t id, const Binding& binding, const TableReader* parent,
                         const Child* child)
    : id_(id),
      binding_(binding),
      parent_(parent),
      child_(child),
      key_prefix_(absl::StrCat(parent != nullptr ? parent->id() : id, ":")),
      times_given_(binding.table.columns.size()) {
  for (const Column& column : table().columns)
    needs_server_.push_back(NeedsServerForm(column.type));
}

void TableReader::AskFor(const Row& row, const Cells& cells, ServerForms& forms) const {
  for (const Cells::Cell& cell : cells.Of(row)) {
    if (needs_server_[cell.column] && cell.size >= 0)
      forms.Want(table().columns[cell.column], *cells.Bytes(cell));
  }
}

Effect::Kind TableReader::KindOf(const Shape& shape) const {
  using enum Effect::Kind;
  if (parent_ != nullptr) return kChildRow;
  if (shape.removes) return binding_.soft_delete ? kUpdate : kDelete;
  const TableConfig& config = *binding_.config;
  if (config.mode == Mode::kInsertIgnore) return kPutIfAbsent;
  // An update that would otherwise have been rejected has found its row.
  return config.mode == Mode::kUpdate && config.on_no_rows == OnNoRows::kIgnore ? kUpdate : kPut;
}

void TableReader::BeginKey() {
  key_ = key_prefix_;
  key_parts_ = 0;
}

void TableReader::AddCell(size_t column, std::optional<std::string_view> bytes, Effect& effect) {
  if (!bytes) return effect.cells.push_back({column});
  const SqlType& type = table().columns[column].type;
  const std::string_view comparable = Comparable(*bytes, type, scratch_);
  effect.cells.push_back({column, CellHash(comparable)});
  if (parent_ == nullptr && binding_.is_key(column)) {
    AppendSized(comparable, key_);
    if (++key_parts_ == binding_.key.size()) effect.key = RowKey(key_);
  }
  if (binding_.version != column) return;
  effect.version = AsVersion(*bytes, type).value_or("");
  effect.may_be_held_back = effect.version.empty();
}

bool TableReader::Describe(const Row& row, const Cells& cells, const ServerForms& forms,
                           Effect& effect) {
  effect.Reset(KindOf(*row.shape), id_);
  BeginKey();
  for (const Cells::Cell& cell : cells.Of(row)) {
    std::optional<std::string_view> bytes = cells.Bytes(cell);
    if (bytes && needs_server_[cell.column]) {
      bytes = forms.Find(table().columns[cell.column], *bytes);
      if (!bytes) return false;
    }
    AddCell(cell.column, bytes, effect);
  }
  ++rows_;
  keyless_rows_ += static_cast<int>(!effect.key);
  effect.keeps_version = row.shape->keeps_version;
  // An upsert sets neither of these in a row that exists.
  std::erase_if(effect.cells, [&](const Effect::Cell& cell) {
    return (effect.keeps_version && binding_.version == cell.column) ||
           (effect.key && table().columns[cell.column].always_identity &&
            !binding_.is_key(cell.column));
  });
  for (const Effect::Cell& cell : effect.cells) ++times_given_[cell.column];
  return true;
}

// Where a record gives no value, a new row has NULL or else a default, which may be anything.
bool TableReader::IsCompared(size_t column) const {
  const Column& definition = table().columns[column];
  const bool is_counted = parent_ != nullptr || !has_key();
  if (is_counted && (definition.has_default || definition.type.is_domain))
    return rows_ > 0 && times_given_[column] == rows_;
  return times_given_[column] > 0 ||
         (!is_counted && (binding_.is_key(column) || binding_.version == column));
}

absl::StatusOr<std::string> TableReader::FindDoubt(postgres::Snapshot& snapshot) const {
  constexpr std::array kInfluences = {"", "a trigger may change the table's rows",
                                      "a rule may change the table's rows",
                                      "a foreign key may delete or change the table's rows",
                                      "row-level security may hide the table's rows"};
  std::string doubt;
  RETURN_IF_ERROR(snapshot.Execute(absl::StrCat("SELECT FROM ", InSql(table().name), " LIMIT 0")));
  RETURN_IF_ERROR(snapshot.Query(
      absl::Substitute(
          kOtherInfluences, postgres::QuoteText(InSql(table().name)),
          postgres::QuoteText(table().name.name),
          postgres::QuoteText(parent_ != nullptr ? InSql(parent_->table().name) : "pg_class")),
      [&](const postgres::Rows& rows) {
        // An older snapshot finds such a table empty.
        if (rows.Bool(0, 0))
          return Unavailable(table().name.shown(), " was rewritten during the check; run it again");
        for (int i = 1; i < std::ssize(kInfluences); ++i) {
          if (rows.Bool(0, i)) doubt = kInfluences.at(i);
        }
        return absl::OkStatus();
      }));
  if (parent_ != nullptr) return doubt;
  if (keyless_rows_ > 0 && keyless_rows_ < rows_) return "only some records give the table's key";
  if (std::ranges::any_of(binding_.key, [&](size_t i) { return table().columns[i].generated; }))
    return "the table's key is generated";
  if (std::ranges::any_of(binding_.key,
                          [&](size_t i) { return ComparesLoosely(table().columns[i]); }))
    return "keys that are spelled differently may be one row in this table";
  if (binding_.key.empty() && binding_.config->mode == Mode::kInsertIgnore &&
      !table().unique_indexes.empty())
    return "insert_ignore may have met a unique index; set sink.key";
  return doubt;
}

absl::StatusOr<TableRules> TableReader::Rules(postgres::Snapshot& snapshot) const {
  TableRules rules = {.name = table().name.shown(), .has_key = has_key()};
  if (parent_ != nullptr) rules.parent = parent_->id();
  for (size_t i = 0; i < table().columns.size(); ++i) {
    if (IsCompared(i)) rules.compared_columns.insert(i);
    rules.column_names[i] = table().columns[i].name;
  }
  ASSIGN_OR_RETURN(rules.doubt, FindDoubt(snapshot));
  return rules;
}

// A child's column may have another type than the parent's, whose form makes the key.
std::string TableReader::KeyInSql(size_t place) const {
  if (parent_ == nullptr) return postgres::QuoteName(table().columns[binding_.key[place]].name);
  const size_t theirs = parent_->binding_.key[place];
  const auto link =
      std::ranges::find(child_->parent_columns, theirs) - child_->parent_columns.begin();
  const Column& own = table().columns[child_->link_columns[link]];
  const SqlType& wanted = parent_->table().columns[theirs].type;
  return absl::StrCat(postgres::QuoteName(own.name),
                      own.type.oid == wanted.oid ? "" : "::text::" + wanted.name);
}

absl::Status TableReader::Scan(postgres::Snapshot& snapshot, ReadBack::VisitRow visit) {
  const Binding& keyed = parent_ != nullptr ? parent_->binding_ : binding_;
  std::vector<std::string> key;
  for (size_t i = 0; has_key() && i < keyed.key.size(); ++i) key.push_back(KeyInSql(i));
  std::vector<std::string> selected = {
      key.empty() ? "ctid" : absl::StrCat("ROW(", absl::StrJoin(key, ", "), ")::text")};
  std::vector<size_t> columns;
  for (size_t i = 0; i < table().columns.size(); ++i) {
    if (!IsCompared(i)) continue;
    columns.push_back(i);
    const Column& column = table().columns[i];
    selected.push_back(SelectStored(postgres::QuoteName(column.name), column.type));
  }
  const auto type_of_key = [&](size_t i) -> const SqlType& {
    return keyed.table.columns[keyed.key[i]].type;
  };
  for (size_t i = 0; parent_ != nullptr && i < key.size(); ++i)
    selected.push_back(SelectStored(key[i], type_of_key(i)));

  Effect found;
  std::string label;
  const auto take = [&](const postgres::Rows& rows, int row) {
    found.Reset(parent_ != nullptr ? Effect::Kind::kChildRow : Effect::Kind::kPut, id_);
    BeginKey();
    int place = 1;
    for (const size_t column : columns) AddCell(column, rows.NullableBytes(row, place++), found);
    for (size_t i = 0; parent_ != nullptr && i < key.size(); ++i) {
      const std::optional<std::string_view> part = rows.NullableBytes(row, place++);
      if (part) AppendSized(Comparable(*part, type_of_key(i), scratch_), key_);
    }
    if (parent_ != nullptr) found.key = RowKey(key_);
    const std::string_view first = rows.Bytes(row, 0);
    label = key.empty() ? "ctid (" : "key ";
    if (key.empty()) {
      absl::StrAppend(&label, LoadBigEndian<uint32_t>(first.data()), ",",
                      LoadBigEndian<uint16_t>(first.data() + 4), ")");
    } else {
      label += first.substr(0, kLongestLabel);
    }
    return visit(found, label);
  };
  return snapshot.Query(
      absl::StrCat("SELECT ", absl::StrJoin(selected, ", "), " FROM ", InSql(table().name)),
      [&](const postgres::Rows& rows) -> absl::Status {
        for (int row = 0; row < rows.rows(); ++row) RETURN_IF_ERROR(take(rows, row));
        return absl::OkStatus();
      });
}

}  // namespace oncesink::postgres_sink
