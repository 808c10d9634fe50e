#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace oncesink::storage {

// A file or folder, in a bucket or on this machine.
struct Location {
  // Takes s3://, s3a:// and s3n://, file: and an absolute path. Nothing is percent-decoded.
  static absl::StatusOr<Location> Parse(std::string_view text);

  bool is_local() const { return bucket.empty(); }

  std::string bucket;
  std::string path;  // In a bucket it is the key, which has no slash at its start.
};

std::string_view WithoutEndSlash(std::string_view location);

}  // namespace oncesink::storage
