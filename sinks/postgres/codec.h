// Puts values into Postgres's wire forms. sinks/table/convert.h first makes sure that each is
// exact.
#pragma once

#include <string>

#include "base/status.h"
#include "record/value.h"
#include "sinks/postgres/catalog.h"
#include "sinks/table/convert.h"

namespace oncesink::postgres_sink {

// How to write the values of one column.
struct Encoding {
  bool binary = false;  // It takes Postgres's binary form, and not its text form.
  table::ValueRules rules;
};

bool HasBinaryForm(const SqlType& type);
table::ColumnKind KindOf(const SqlType& type);

// Appends a value that is not null. After a failure the end of `out` is garbage.
absl::Status Encode(const Value& sent, const SqlType& type, const Encoding& encoding,
                    std::string& out);

namespace internal {
absl::Status EncodeText(const Value& value, const SqlType& type, std::string& out);
absl::Status EncodeArray(const Value& array, const SqlType& element, const Encoding& encoding,
                         std::string& out);
// Encodes a range, a multirange or a composite.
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
}  // namespace internal

}  // namespace oncesink::postgres_sink
