#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "base/bytes.h"

namespace oncesink {

// The first 96 bits of the XXH3-128 of a message ID's canonical form. This is a stored format.
struct Fingerprint {
  std::array<char, 12> bytes{};

  static Fingerprint From(std::string_view stored) {
    Fingerprint fingerprint;
    stored.copy(fingerprint.bytes.data(), fingerprint.bytes.size());
    return fingerprint;
  }
  std::string_view view() const { return {bytes.data(), bytes.size()}; }
  // Sorts as its bytes do.
  std::pair<uint64_t, uint32_t> rank() const {
    return {LoadBigEndian<uint64_t>(bytes.data()), LoadBigEndian<uint32_t>(bytes.data() + 8)};
  }

  friend bool operator==(const Fingerprint&, const Fingerprint&) = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Fingerprint& fingerprint) {
    return Hash::combine(std::move(hash), LoadBigEndian<uint64_t>(fingerprint.bytes.data()));
  }
};

}  // namespace oncesink
