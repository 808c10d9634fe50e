#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "idempotency/fingerprint.h"
#include "record/record.h"

namespace oncesink {

// Names a dead letter. The ledger keeps them in this order.
struct LetterRef {
  Partition partition;
  Offset offset{};
  std::string topic_id;

  friend auto operator<=>(const LetterRef&, const LetterRef&) = default;
};

// A letter whose value an operator has mended has this header last. It holds the original value.
inline constexpr std::string_view kMendedHeader = "__oncesink.mended";

// A rejected record, whole, and why it was rejected.
struct DeadLetter {
  Partition partition;
  std::string topic_id;
  Offset offset{};
  int64_t timestamp_ms = -1;
  std::optional<std::string> key;
  std::optional<std::string> value;
  std::string packed_headers;
  std::optional<Fingerprint> fingerprint;
  std::string reason;  // One line of valid UTF-8.
  int64_t rejected_ms = 0;

  // Returns that header, if it has been mended.
  std::optional<Header> FindMendedHeader() const;
  LetterRef ref() const { return {partition, offset, topic_id}; }
  // Returns TOPIC:PARTITION:OFFSET.
  std::string place() const { return absl::StrCat(partition, ":", offset); }

  friend bool operator==(const DeadLetter&, const DeadLetter&) = default;
};

// These are stored formats: see docs/ledger.md.

std::string PackHeaders(absl::Span<const Header> headers);
// The headers point into `packed`.
absl::StatusOr<std::vector<Header>> UnpackHeaders(std::string_view packed);

// These serve stores that keep a letter as one value. The keys sort, byte by byte, by partition and
// offset.
std::string SortKey(const LetterRef& letter);
std::string PackLetter(const DeadLetter& letter);
absl::StatusOr<DeadLetter> UnpackLetter(std::string_view packed);

}  // namespace oncesink
