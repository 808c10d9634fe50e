#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "base/header.h"
#include "base/partition.h"
#include "record/value.h"

namespace oncesink {

// A Kafka record. It owns no memory.
struct Record {
  const Partition* partition = nullptr;
  Offset offset{};
  int32_t leader_epoch = kNoLeaderEpoch;
  int64_t timestamp_ms = -1;
  std::optional<std::string_view> key_bytes;
  std::optional<std::string_view> value_bytes;
  absl::Span<const Header> headers;

  // Absent until decoded, and where decoding failed.
  Value key;
  Value value;

  bool is_tombstone() const { return !value_bytes; }
  // TOPIC:PARTITION:OFFSET
  std::string place() const { return absl::StrCat(*partition, ":", offset); }
};

}  // namespace oncesink
