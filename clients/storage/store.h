#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "clients/storage/location.h"

namespace oncesink::storage {

// No file is read whole that is larger, and no listing is longer.
inline constexpr int64_t kLargestRead = 512 << 20;
inline constexpr size_t kLongestListing = 2'000'000;

// A part of a file. It may reach past the end.
struct Range {
  int64_t offset = 0;
  int64_t size = 0;
};

enum class PutMode {
  kFresh,     // Nobody reads this name before the call has returned.
  kReplace,   // Readers see the old file or the new one, whole.
  kIfAbsent,  // Of all who try one name, one succeeds. A failure may be ReplyLost.
};

struct Listed {
  std::string name;
  int64_t size = 0;
};

// One kind of place for files. One thread at a time uses it.
class Store {
 public:
  virtual ~Store() = default;

  // Returns nothing if there is no such file.
  virtual absl::StatusOr<std::optional<std::string>> Get(const Location& file,
                                                         std::optional<Range> range) = 0;
  // Returns false if the mode is kIfAbsent and the name is taken. Otherwise the file is durable.
  virtual absl::StatusOr<bool> Put(const Location& file, std::string_view bytes, PutMode mode) = 0;
  // Returns the folder's own files whose names begin with `prefix` and sort after `after`.
  virtual absl::StatusOr<std::vector<Listed>> List(const Location& folder, std::string_view prefix,
                                                   std::string_view after) = 0;
  // It is no failure if the file is gone already.
  virtual absl::Status Remove(const Location& file) = 0;
};

}  // namespace oncesink::storage
