#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "record/json.h"
#include "record/record.h"

namespace oncesink {

enum class Format { kAuto, kJson, kText, kBytes };

inline constexpr size_t kMaxRecordBytes = 64 << 20;

// Turns a record's bytes into its key and value. Used by one thread at a time.
class Decoder {
 public:
  Decoder(Format key, Format value) : key_format_(key), value_format_(value) {}

  // The record's bytes must lie in `arena`. Fails only with bad data.
  absl::Status Decode(Record& record, Arena& arena);

 private:
  absl::StatusOr<Value> DecodeAs(Format format, std::optional<std::string_view> bytes,
                                 Arena& arena);
  Value GuessKey(std::string_view bytes, Arena& arena);

  Format key_format_;
  Format value_format_;
  JsonParser json_;
};

}  // namespace oncesink
