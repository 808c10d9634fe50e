#include "record/envelopes/debezium.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/time/civil_time.h"
#include "base/text.h"
#include "openssl/evp.h"
#include "record/decimal.h"

namespace oncesink {
namespace {

// As Java's UUID.nameUUIDFromBytes makes it.
std::string NameBasedUuid(std::string_view name) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  EVP_Digest(name.data(), name.size(), digest.data(), nullptr, EVP_md5(), nullptr);
  digest[6] = (digest[6] & 0x0F) | 0x30;
  digest[8] = (digest[8] & 0x3F) | 0x80;
  return UuidText({reinterpret_cast<const char*>(digest.data()), 16});
}

std::string JsonString(std::string_view text) {
  std::string json;
  AppendJsonString(text, json);
  return json;
}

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

}  // namespace

Debezium::Debezium(DebeziumConfig config) : config_(std::move(config)) {
  const std::string& marker = config_.unavailable_value;
  const std::string text = JsonString(marker);
  const std::string base64 = JsonString(absl::Base64Escape(marker));
  const std::string hstore = absl::StrCat("{", text, ":", text, "}");
  const auto code = [](std::string* out, char c) {
    absl::StrAppend(out, static_cast<int>(static_cast<signed char>(c)));
  };
  // An array of dates gets the array of integers.
  const auto date = [](std::string* out, char c) {
    absl::StrAppend(out, "\"",
                    absl::FormatCivilTime(absl::CivilDay(1970, 1, 1) + static_cast<signed char>(c)),
                    "\"");
  };
  disguises_ = {"[" + absl::StrJoin(marker, ",", date) + "]",
                text,
                base64,
                hstore,
                JsonString(hstore),
                "[" + text + "]",
                "[" + base64 + "]",
                "[" + JsonString(NameBasedUuid(marker)) + "]",
                "[" + absl::StrJoin(marker, ",", code) + "]"};
}

bool Debezium::IsUnavailable(const Value& column) const {
  // Spares nearly every column the work below.
  const size_t marker_size = config_.unavailable_value.size();
  const size_t size = column.children().size();
  const bool may_be =
      column.is_container()
          ? (size == 1 && !column.children()[0].is_container()) || size == marker_size
          : column.text().size() >= marker_size && column.text().size() <= 2 * marker_size + 7 &&
                column.kind() != Value::Kind::kNumber;
  if (!may_be) return false;
  std::string json;
  AppendJson(column.is_container() ? column.As(DeclaredType::kNone) : column, json);
  return std::ranges::contains(disguises_, json);
}

absl::StatusOr<bool> Debezium::Open(Record& record, Arena& arena) const {
  // The event before it has deleted the row.
  if (record.is_tombstone()) return false;
  const Value event = record.value;
  const std::string_view op = event.Field("op").text();
  if (op.size() != 1 || !std::string_view("cudrtm").contains(op) ||
      event.Field("source").is_absent()) {
    record.value = {};
    return BadData(
        "not a Debezium change event, which has op and source. Leave out heartbeat, transaction "
        "and schema topics, flatten no events with a transform, and keep format.value at auto");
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
  RETURN_IF_ERROR(OpenRow(op, record, envelope, arena));
  return true;
}

absl::Status Debezium::OpenRow(std::string_view op, Record& record, Envelope& envelope,
                               Arena& arena) const {
  if (op == "d" && record.key.is_nullish()) {
    record.key = envelope.fields.Field("before");
    record.key_is_verbatim = false;
  }
  if (op == "d" && !config_.writes_deletes) {
    record.value = Value::Null();
    record.deletes = true;
    return absl::OkStatus();
  }
  const std::string_view side = op == "d" ? "before" : "after";
  const Value row = envelope.fields.Field(side);
  if (row.is_nullish()) return BadData("the change event has no row in ", side);
  const auto is_unavailable = [this](const Value& column) { return IsUnavailable(column); };
  if (std::ranges::none_of(row.children(), is_unavailable)) {
    record.value = row;
    return absl::OkStatus();
  }

  const absl::Span<Value> columns = arena.CopyAll(row.children());
  const size_t known =
      std::ranges::stable_partition(columns, std::not_fn(is_unavailable)).begin() - columns.begin();
  if (op == "c" || op == "r") {
    return BadData("the row's key has changed, and the event lacks its large, unchanged column ",
                   Quoted(columns[known].name()),
                   ", which would be lost. Set REPLICA IDENTITY FULL on the source table, and have "
                   "Debezium snapshot this row again");
  }
  record.value = Value::Object(columns.first(known));
  envelope.unavailable = Value::Object(columns.subspan(known));
  // Nor may a selector find the marker in the envelope.
  const absl::Span<Value> fields = arena.CopyAll(envelope.fields.children());
  std::ranges::replace(fields, side, record.value.Named(side), &Value::name);
  envelope.fields = Value::Object(fields);
  return absl::OkStatus();
}

}  // namespace oncesink
