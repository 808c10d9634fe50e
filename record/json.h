#pragma once

#include <memory>
#include <string_view>

#include "base/arena.h"
#include "base/status.h"
#include "record/value.h"

namespace oncesink {

inline constexpr size_t kMaxRecordBytes = 64 << 20;
inline constexpr int kMaxNesting = 128;
// A value in memory is many times the two bytes that it may take in JSON.
inline constexpr size_t kMaxValuesPerRecord = 1'000'000;

// Turns JSON text into values. One thread at a time uses it.
class JsonParser {
 public:
  JsonParser() : JsonParser(kMaxValuesPerRecord) {}
  explicit JsonParser(size_t most_values);
  ~JsonParser();

  // Checks the whole text, which must lie in an arena. The value points into both it and `arena`.
  absl::StatusOr<Value> Parse(std::string_view text, Arena& arena);

 private:
  class Walker;
  std::unique_ptr<Walker> walker_;
};

}  // namespace oncesink
