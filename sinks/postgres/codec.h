// Turns values into what Postgres stores. A value is stored exactly, or it is bad data.
#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/status.h"
#include "record/value.h"
#include "sinks/postgres/catalog.h"

namespace oncesink::postgres_sink {

// How to read the values of one column.
struct Encoding {
  bool binary = false;  // Postgres's binary form, if the type HasBinaryForm; else its text form.
  TimeUnit unit = TimeUnit::kNone;
  std::optional<absl::TimeZone> zone;
  bool round = false;
  bool bytes_are_hex = false;  // Inside JSON strings. Otherwise they are base64.
  // Whether a string that goes to a JSON column is the document, or else a JSON string.
  std::optional<bool> parses_json_text;
  // With no schema, its JSON columns are strings. MongoDB's values come in wrappers.
  bool is_from_debezium = false;
};

bool HasBinaryForm(const SqlType& type);
bool IsTimeType(const SqlType& type);

// Appends a value that is not null. After a failure the end of `out` is garbage.
absl::Status Encode(const Value& sent, const SqlType& type, const Encoding& encoding,
                    std::string& out);

namespace internal {
// The value that is meant, spelled for this type, which may then lie in `storage`. Bad data if the
// type holds no such thing, however alike the two are spelled.
absl::StatusOr<Value> Interpret(const Value& sent, const SqlType& type, const Encoding& encoding,
                                std::string& storage);

absl::Status EncodeText(const Value& value, const SqlType& type, std::string& out);
absl::Status EncodeArray(const Value& array, const SqlType& element, const Encoding& encoding,
                         std::string& out);
// For ranges, multiranges and composites.
absl::Status EncodeLiteral(const Value& value, const SqlType& type, const Encoding& encoding,
                           std::string& out);
absl::Status EncodeHstore(const Value& value, const SqlType& type, std::string& out);
absl::Status EncodeInteger(const Value& value, const SqlType& type, const Encoding& encoding,
                           std::string& out);
absl::Status EncodeFloat(const Value& value, const SqlType& type, const Encoding& encoding,
                         std::string& out);
absl::Status EncodeNumeric(const Value& value, const SqlType& type, const Encoding& encoding,
                           std::string& out);
absl::Status EncodeDate(const Value& value, const Encoding& encoding, std::string& out);
absl::Status EncodeTimestamp(const Value& value, const SqlType& type, const Encoding& encoding,
                             std::string& out);
absl::Status EncodeTimeOfDay(const Value& value, const SqlType& type, const Encoding& encoding,
                             std::string& out);
absl::Status EncodeInterval(const Value& value, const SqlType& type, const Encoding& encoding,
                            std::string& out);

// A number's or a string's text without the space around it; empty for anything else.
std::string_view Trimmed(const Value& value);
// 1 for "Infinity", -1 for "-inf", and so on; 0 for any other text.
int InfinitySign(std::string_view text);
absl::Status TooPrecise(const Value& value);
}  // namespace internal

}  // namespace oncesink::postgres_sink
