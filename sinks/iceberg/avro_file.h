// Avro's object container, and as much of its encoding as manifests need.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/bytes.h"
#include "base/status.h"
#include "record/value.h"

namespace oncesink::iceberg_sink {

inline void AppendLong(int64_t number, std::string& out) { AppendSignedVarint(number, out); }
inline void AppendBytes(std::string_view bytes, std::string& out) {
  AppendLong(std::ssize(bytes), out);
  out += bytes;
}
// Begins a union of null and another type. Returns `is_there`, and the value then follows.
inline bool AppendBranch(bool is_there, std::string& out) {
  AppendLong(is_there ? 1 : 0, out);
  return is_there;
}
// `items` are so many encoded ones.
void AppendArray(size_t count, std::string_view items, std::string& out);

using AvroHeader = std::map<std::string, std::string, std::less<>>;

// Each record gets a block of its own, so that it can be copied later without decoding it.
std::string WriteAvroFile(std::string_view schema, AvroHeader header,
                          const std::vector<std::string>& records);

// A file, whoever has written it. It points into the bytes. Damage needs an operator.
struct AvroFile {
  struct Block {
    int64_t records = 0;
    std::string_view bytes;
  };

  static absl::StatusOr<AvroFile> Parse(std::string_view bytes);
  // A record lasts until `visit` returns.
  absl::Status ForEachRecord(absl::FunctionRef<absl::Status(const Value&)> visit) const;

  std::string_view schema;
  std::string_view codec = "null";
  std::vector<Block> blocks;
};

}  // namespace oncesink::iceberg_sink
