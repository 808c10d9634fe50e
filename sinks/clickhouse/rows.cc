#include "sinks/clickhouse/rows.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "sinks/clickhouse/cells.h"
#include "sinks/clickhouse/scalars.h"

namespace oncesink::clickhouse_sink {

std::string Block::Statement(const Binding& binding, const table::TableName& into) const {
  std::vector<std::string> names;
  for (size_t i = 0; i < binding.columns.size(); ++i) {
    if (!std::ranges::contains(left_out, i))
      names.push_back(QuoteName(binding.table().columns[i].name));
  }
  return absl::StrCat("INSERT INTO ", InSql(into), " (", absl::StrJoin(names, ", "),
                      ") FORMAT Native");
}

std::string Block::Native(const Binding& binding) const {
  constexpr int64_t kJsonAsText = 1;
  constexpr size_t kRoomPerColumn = 256;
  size_t size = kRoomPerColumn * binding.columns.size();
  for (const std::string& stream : streams) size += stream.size();
  std::string out;
  out.reserve(size);
  AppendVarint(binding.columns.size() - left_out.size(), out);
  AppendVarint(rows, out);
  for (size_t i = 0; i < binding.columns.size(); ++i) {
    if (std::ranges::contains(left_out, i)) continue;
    const WireColumn& column = binding.columns[i];
    AppendSized(binding.table().columns[i].name, out);
    AppendSized(column.sent_type.text, out);
    for (size_t j = 0; j < column.sent_type.json_streams; ++j)
      AppendLittleEndian(kJsonAsText, 8, out);
    for (size_t j = 0; j < column.sent_type.streams; ++j) out += streams[column.first_stream + j];
  }
  return out;
}

uint64_t TakeCellHash(std::vector<std::string>& streams) {
  for (size_t i = 1; i < streams.size(); ++i) streams[0] += std::exchange(streams[i], "");
  const uint64_t hash = CellHash(streams[0]);
  streams[0].clear();
  return hash;
}

RowWriter::RowWriter(std::shared_ptr<const Binding> binding, const SinkContext& context,
                     table::MisleadingKeys& misleading_keys)
    : binding_(std::move(binding)),
      context_(context),
      mapper_(binding_->mapping, context, misleading_keys,
              [this](size_t column, const Value& value, std::string& out) {
                const DataType& type = binding_->columns[column].type;
                std::vector<std::string> streams(type.streams);
                absl::Status status =
                    AppendCell(type, value, binding_->mapping.rules[column], streams.data());
                out += absl::StrJoin(streams, "");
                return status;
              }),
      sizes_(binding_->streams) {}

// A row of a ReplacingMergeTree takes the place of the whole earlier one.
absl::Status RowWriter::CheckReplacesWhole(const Record& record, table::Action action) {
  const table::Mapping& mapping = binding_->mapping;
  const auto table = [&] { return binding_->table().name.shown(); };
  if (!is_tombstone_) {
    if (record.envelope == nullptr) return absl::OkStatus();
    for (const Value& field : record.envelope->unavailable.children()) {
      if (!mapper_.HasColumnFor(field.name())) continue;
      return BadData("the event lacks the unchanged value of ", Quoted(field.name()),
                     ", and ClickHouse cannot keep a part of a row; set REPLICA IDENTITY FULL on "
                     "the source table");
    }
    return absl::OkStatus();
  }
  if (!mapping.soft_delete)
    return BadData("table ", table(),
                   " has no column to mark a deleted row; set sink.soft_delete, or set "
                   "sink.on_tombstone to ignore");
  if (action == table::Action::kDoubtfulTombstone)
    return BadData("the delete's sorting key for ", table(),
                   " may be made up; set REPLICA IDENTITY FULL on the source table");
  if (mapping.version && mapper_.values()[*mapping.version].is_nullish())
    return BadData("a delete needs a version to beat the row with, and has no ",
                   mapping.version_source.text(), "; with sink.columns, fill ",
                   mapping.schema.columns[*mapping.version].name,
                   " from what a delete has too, such as offset or envelope.source.lsn");
  return absl::OkStatus();
}

// A tombstone's other columns are never read, so they need not cost an insert of their own.
bool RowWriter::IsLeftToServer(size_t column) const {
  const WireColumn& wire = binding_->columns[column];
  if (!values_[column].is_absent() || wire.if_absent == WireColumn::IfAbsent::kZero) return false;
  return !is_tombstone_ || wire.if_absent == WireColumn::IfAbsent::kNull ||
         wire.type.kind == DataType::Kind::kUnknown ||
         binding_->mapping.schema.columns[column].generated || binding_->mapping.is_key(column);
}

// A delete whose own row has expired would let the row that it deletes show again.
absl::Status RowWriter::CompleteDelete(const Record& record) {
  const table::Mapping& mapping = binding_->mapping;
  Record with_row = record;
  with_row.value = record.deleted_row();
  for (size_t i = 0; i < values_.size(); ++i) {
    const WireColumn& column = binding_->columns[i];
    const table::Column& definition = mapping.schema.columns[i];
    if ((!column.chooses_expiry && !column.chooses_partition) || !values_[i].is_absent()) continue;
    const Value value =
        mapping.selectors[i] != nullptr
            ? mapping.selectors[i]->Pick(with_row, arena_.Make<Selector::Scratch>(1)[0])
            : table::FieldLike(with_row.value, definition.name);
    if (!value.is_nullish()) {
      values_[i] = value;
    } else if (column.chooses_expiry && !definition.has_default && definition.not_null) {
      return BadData("the delete lacks ", definition.name, ", so the TTL of table ",
                     mapping.schema.name.shown(),
                     " would remove it before its row; have the source log whole rows, as with "
                     "REPLICA IDENTITY FULL");
    }
  }
  return absl::OkStatus();
}

void RowWriter::WarnOfMovingKey(const Record& record) {
  if (!context_.is_replica || record.key.kind() != Value::Kind::kObject ||
      std::exchange(has_seen_key_, true))
    return;
  const table::Mapping& mapping = binding_->mapping;
  for (const size_t i : mapping.key) {
    const std::string& name = mapping.schema.columns[i].name;
    if (mapping.selectors[i] != nullptr || !table::FieldLike(record.key, name).is_absent())
      continue;
    warnings_.push_back(absl::StrCat(
        "table ", mapping.schema.name.shown(), " is sorted by ", name,
        ", which is not in the source's key; an update that changes it leaves the old row"));
  }
}

std::vector<std::string> RowWriter::TakeWarnings() {
  warnings_.append_range(mapper_.TakeWarnings());
  return std::exchange(warnings_, {});
}

// Turns the array of objects n into the arrays n.a and n.b.
absl::StatusOr<Value> RowWriter::Unnest(const Value& object) {
  std::vector<Value> fields;
  for (const Value& field : object.children()) {
    const auto nested = binding_->nested.find(field.name());
    if (nested == binding_->nested.end() ||
        table::IsReadElsewhere(field.name(), binding_->config)) {
      fields.push_back(field);
      continue;
    }
    const auto inner_name = [&](size_t column) {
      return std::string_view(binding_->table().columns[column].name)
          .substr(field.name().size() + 1);
    };
    const auto is_object = [](const Value& item) { return item.kind() == Value::Kind::kObject; };
    if (!field.is_nullish() &&
        (field.kind() != Value::Kind::kArray || !std::ranges::all_of(field.children(), is_object)))
      return BadData("column ", field.name(), " (Nested): ", Describe(field),
                     " is not an array of objects");
    for (const Value& item : field.children()) {
      for (const Value& inner : item.children()) {
        if (!std::ranges::contains(nested->second, inner.name(), inner_name))
          fields.push_back(inner.Named(arena_.Copy(absl::StrCat(field.name(), ".", inner.name()))));
      }
    }
    for (const size_t column : nested->second) {
      const absl::Span<Value> items = arena_.CopyAll(field.children());
      for (Value& item : items) item = item.Field(inner_name(column));
      fields.push_back(Value::Array(items).Named(binding_->table().columns[column].name));
    }
  }
  return Value::Object(arena_.CopyAll<Value>(fields));
}

absl::Status RowWriter::Pick(const Record& record) {
  if (arena_.bytes_used() > 0) arena_.Clear();
  std::optional<Record> flat;
  if (!binding_->nested.empty() && record.value.kind() == Value::Kind::kObject) {
    ASSIGN_OR_RETURN(flat.emplace(record).value, Unnest(record.value));
  }
  ASSIGN_OR_RETURN(const table::Action action, mapper_.Map(flat ? *flat : record));
  values_.assign(mapper_.values().begin(), mapper_.values().end());
  is_tombstone_ = record.is_tombstone();
  // Any change that is streamed must beat a snapshot's row, so that gets the lowest version.
  if (action == table::Action::kSnapshot) values_[*binding_->mapping.version] = {};
  if (binding_->config.mode == table::Mode::kUpsert) {
    RETURN_IF_ERROR(CheckReplacesWhole(record, action));
    if (is_tombstone_) RETURN_IF_ERROR(CompleteDelete(record));
    WarnOfMovingKey(record);
  }
  left_out_.clear();
  for (size_t i = 0; i < binding_->columns.size(); ++i) {
    if (binding_->columns[i].if_absent == WireColumn::IfAbsent::kLeaveOut && IsLeftToServer(i))
      left_out_.push_back(i);
  }
  return absl::OkStatus();
}

absl::Status RowWriter::Append(size_t column, const DataType& type, std::string* streams) const {
  const table::Mapping& mapping = binding_->mapping;
  const DataType& own = binding_->columns[column].type;
  const Value& value = values_[column];
  // Only an absent value may be sent as null for the column's default.
  absl::Status status = AppendCell(value.kind() == Value::Kind::kNull ? own : type, value,
                                   mapping.rules[column], streams);
  if (status.ok()) return status;
  const table::Column& definition = mapping.schema.columns[column];
  return At(absl::StrCat("column ", definition.name, " (", definition.declared_type, ")"), status);
}

absl::Status RowWriter::AppendTo(Block& block, const Record& record) {
  if (block.rows == 0) block = {left_out_, std::vector<std::string>(sizes_.size())};
  std::ranges::transform(block.streams, sizes_.begin(), &std::string::size);
  auto next_left_out = left_out_.begin();
  for (size_t i = 0; i < binding_->columns.size(); ++i) {
    if (next_left_out != left_out_.end() && *next_left_out == i) {
      ++next_left_out;
      continue;
    }
    const WireColumn& column = binding_->columns[i];
    absl::Status status = Append(i, column.sent_type, &block.streams[column.first_stream]);
    if (status.ok()) continue;
    for (size_t j = 0; j < sizes_.size(); ++j) block.streams[j].resize(sizes_[j]);
    return status;
  }
  ++block.rows;
  mapper_.ObserveConverted(record);
  return absl::OkStatus();
}

std::string RowWriter::Version() const {
  const size_t column = *binding_->mapping.version;
  std::string bytes;
  Append(column, binding_->columns[column].type, &bytes).IgnoreError();
  return bytes;
}

absl::Status RowWriter::Hash(std::vector<Effect::Cell>& cells) {
  cells.clear();
  for (size_t i = 0; i < binding_->columns.size(); ++i) {
    if (IsLeftToServer(i)) continue;
    const WireColumn& column = binding_->columns[i];
    scratch_.resize(column.type.streams);
    const absl::Status status = Append(i, column.type, scratch_.data());
    const uint64_t hash = TakeCellHash(scratch_);
    RETURN_IF_ERROR(status);
    if (column.can_be_compared) cells.push_back({i, hash});
  }
  return absl::OkStatus();
}

}  // namespace oncesink::clickhouse_sink
