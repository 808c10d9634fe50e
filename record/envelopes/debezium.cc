#include "record/envelopes/debezium.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "record/decimal.h"

namespace oncesink {
namespace {

// In an event of each source that has them, and as the transform that flattens events adds them.
constexpr std::array<std::string_view, 7> kLogPositions = {
    "envelope.source.lsn",        "envelope.source.scn",        "envelope.source.commit_scn",
    "envelope.source.commit_lsn", "envelope.source.change_lsn", "value.__lsn",
    "value.__source_lsn"};

// What a resent event shares with its original, and no other event with either. Absent if there is
// no such thing.
Value IdentityOf(const Value& event, const Value& key, Arena& arena) {
  const Value source = event.Field("source");
  const std::string_view connector = source.Field("connector").text();
  std::vector<Value> parts;
  if (connector == "postgresql") {
    // The rows of one COPY share an LSN, so only the key tells them apart.
    parts = {source.Field("lsn"), key};
  } else if (connector == "mysql" || connector == "mariadb") {
    // Newer MariaDBs give row events no position.
    if (ParseInt64(source.Field("pos").text()).value_or(0) <= 0) return {};
    parts = {source.Field("server_id"), source.Field("file"), source.Field("pos"),
             source.Field("row")};
  }
  // All rows of a snapshot share one position, and a second snapshot is no copy of the first.
  if (parts.empty() || std::ranges::any_of(parts, &Value::is_nullish) ||
      event.Field("op").text() == "r")
    return {};
  for (const char* name : {"name", "db", "schema", "table", "gtid"})
    parts.push_back(source.Field(name));
  // A change of key is two events, and a key that the user chose need not be unique.
  for (const char* name : {"op", "before", "after"}) parts.push_back(event.Field(name));
  return Value::Array(arena.CopyAll<Value>(parts));
}

absl::Status LacksColumn(const Value& unavailable) {
  return BadData("the row's key has changed, and the event lacks its large, unchanged column ",
                 Quoted(unavailable.children()[0].name()),
                 ", which would be lost. Set REPLICA IDENTITY FULL on the source table, and have "
                 "Debezium snapshot this row again");
}

// Unless the table has REPLICA IDENTITY FULL, Postgres logs only the key of a deleted row. Any
// other column is then null, a filler or the column's default, and a filler must not find a row.
Value WithoutFillers(const Value& row, const Value& key, Arena& arena) {
  const auto is_of_key = [&](const Value& column) {
    return key.is_container() ? !key.Field(column.name()).is_absent() : key.text() == column.text();
  };
  const auto proves_whole = [&](const Value& column) {
    return !column.is_nullish() && !MayBeFiller(column) && !is_of_key(column);
  };
  if (std::ranges::any_of(row.children(), proves_whole)) return row;
  const absl::Span<Value> columns = arena.CopyAll(row.children());
  for (Value& column : columns) {
    if (!is_of_key(column)) column = Value::Null().Named(column.name());
  }
  return Value::Object(columns);
}

// MongoDB's key has the document's _id as JSON text, under the name id.
Value DocumentWithIdOf(const Value& key, Arena& arena, JsonParser& json) {
  const Value text = key.Field("id");
  if (text.kind() != Value::Kind::kString) return {};
  const absl::StatusOr<Value> id = json.Parse(text.text(), arena);
  return id.ok() ? Value::Object(arena.CopyAll<Value>({id->Named("_id")})) : Value();
}

}  // namespace

Debezium::Debezium(DebeziumConfig config, bool bytes_are_hex)
    : config_(std::move(config)),
      marker_(config_.unavailable_value, bytes_are_hex),
      marker_as_in_ids_(config_.unavailable_value, /*is_hex=*/false) {}

absl::StatusOr<bool> Debezium::Open(Record& record, Arena& arena, JsonParser& json) const {
  // The event before it has deleted the row.
  if (record.is_tombstone()) return false;
  const Value event = record.value;
  const std::string_view op = event.Field("op").text();
  // Flink writes the same events with no source.
  const auto lacks = [&](const char* name) { return event.Field(name).is_absent(); };
  if (op.size() != 1 || !std::string_view("cudrtm").contains(op) ||
      (lacks("source") && lacks("before") && lacks("after"))) {
    record.value = {};
    return BadData(
        "not a Debezium change event, which has op, and before or after. Leave out heartbeat, "
        "transaction and schema topics, flatten no events with a transform, and keep format.value "
        "at auto");
  }
  Envelope& envelope = arena.Make<Envelope>(1)[0] = {
      .fields = event, .identity = IdentityOf(event, record.key, arena)};
  record.envelope = &envelope;
  record.value = {};
  record.is_verbatim = false;
  if (op == "m" || (op == "t" && config_.ignores_truncates)) return false;
  if (op == "t") {
    return NeedsOperator("the source has truncated table ",
                         Quoted(event.Field("source").Field("table").text()),
                         ", which has no order with other partitions' events; remove the rows from "
                         "before it yourself, or set on_truncate to ignore");
  }
  if (op == "d" && !config_.writes_deletes) {
    FindDeletedRow(record.key, envelope, arena, json);
    record.value = Value::Null();
    record.deletes = true;
  }
  if (op == "d" && record.key.is_nullish()) {
    record.key = event.Field("before");
    record.key_is_verbatim = false;
  }
  if (!record.deletes) RETURN_IF_ERROR(OpenRow(op, record, envelope, arena));
  return true;
}

void Debezium::FindDeletedRow(const Value& key, Envelope& envelope, Arena& arena,
                              JsonParser& json) const {
  const std::string_view connector = envelope.fields.Field("source").Field("connector").text();
  const Value row = marker_.Split(envelope.fields.Field("before"), arena).known;
  if (row.is_nullish()) {
    if (connector == "mongodb") envelope.deleted_row = DocumentWithIdOf(key, arena, json);
    return;
  }
  envelope.may_hold_fillers =
      connector == "postgresql" && row.kind() == Value::Kind::kObject && !key.is_nullish();
  envelope.deleted_row = envelope.may_hold_fillers ? WithoutFillers(row, key, arena) : row;
}

absl::Status Debezium::OpenRow(std::string_view op, Record& record, Envelope& envelope,
                               Arena& arena) const {
  const std::string_view side = op == "d" ? "before" : "after";
  const Value event = envelope.fields;
  const Value whole = event.Field(side);
  if (whole.is_nullish()) return BadData("the change event has no row in ", side);
  const auto [row, unavailable] = marker_.Split(whole, arena);
  if (unavailable.is_absent()) {
    record.value = row;
    return absl::OkStatus();
  }
  if (op == "c" || op == "r") return LacksColumn(unavailable);

  // Nor may a selector find the marker in the envelope.
  const auto event_with = [&](const Value& known) {
    const absl::Span<Value> fields = arena.CopyAll(event.children());
    std::ranges::replace(fields, side, known.Named(side), &Value::name);
    return Value::Object(fields);
  };
  record.value = row;
  envelope.unavailable = unavailable;
  envelope.lacks_columns = true;
  envelope.fields = event_with(row);
  envelope.value_in_ids = marker_as_in_ids_.Split(whole, arena).known;
  envelope.fields_in_ids = event_with(envelope.value_in_ids);
  return absl::OkStatus();
}

absl::Status Debezium::OpenFlattened(Record& record, Arena& arena) const {
  const bool is_flattened = marker_.IsIn(record.value);
  if (!is_flattened && !marker_.IsIn(record.value.Field("after"))) return absl::OkStatus();
  Envelope& envelope = arena.Make<Envelope>(1)[0] = {.lacks_columns = true};
  record.envelope = &envelope;
  if (!is_flattened || config_.passes_markers_on) return absl::OkStatus();

  const auto [row, unavailable] = marker_.Split(record.value, arena);
  if (row.Field("__op").text() == "c") return LacksColumn(unavailable);
  envelope.unavailable = unavailable;
  envelope.value_in_ids = std::exchange(record.value, row);
  return absl::OkStatus();
}

bool MayBeFiller(const Value& column) {
  if (column.is_container()) return column.children().empty();
  std::string_view text = column.text();
  if (column.kind() == Value::Kind::kBool) return text == "false";
  if (text.starts_with("1970-01-01")) text.remove_prefix(10);
  // With no schema, a decimal zero is in base64.
  return text == "AA==" || text.find_first_not_of("0-.:TZ") == std::string_view::npos;
}

bool PicksSnapshotPosition(const Selector& selector, const Record& record) {
  const Value op = selector.root() == Selector::Root::kEnvelope && record.envelope != nullptr
                       ? record.envelope->fields.Field("op")
                       : record.value.Field("__op");
  return op.text() == "r" && std::ranges::contains(kLogPositions, selector.text());
}

}  // namespace oncesink
