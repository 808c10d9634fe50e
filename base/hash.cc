#include "base/hash.h"

#include <xxhash.h>

#include <bit>

#include "absl/strings/escaping.h"

namespace oncesink {

std::array<char, 16> StableHash(std::string_view bytes) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data(), bytes.size()));
  return std::bit_cast<std::array<char, 16>>(canonical);
}

std::string ShortHash(std::string_view bytes) {
  return absl::BytesToHexString(std::string_view(StableHash(bytes).data(), 8));
}

}  // namespace oncesink
