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

// What an event says around its row or its data.
struct Envelope {
  Value fields;
  Value identity;                 // What dedup.id auto compares. Absent if nothing is safe to.
  Value unavailable;              // Columns that the event leaves out.
  bool lacks_columns = false;     // Also where its markers have been left in.
  bool may_hold_fillers = false;  // In deleted_row.
  Value deleted_row;  // What a delete says of its row. A column of which it cannot tell is null.
  // Unless absent, what IDs are made from. Stored fingerprints have some of those columns in them.
  Value value_in_ids;
  Value fields_in_ids;
};

// A Kafka record. It owns no memory.
struct Record {
  const Partition* partition = nullptr;
  Offset offset{};
  int32_t leader_epoch = kNoLeaderEpoch;
  bool deletes = false;     // By its envelope, though it has bytes.
  bool is_verbatim = true;  // The value's bytes are just its JSON, or what format.value says.
  bool key_is_verbatim = true;
  int64_t timestamp_ms = -1;
  std::optional<std::string_view> key_bytes;
  std::optional<std::string_view> value_bytes;
  absl::Span<const Header> headers;

  // Absent until decoded, and where decoding failed.
  Value key;
  Value value;
  const Envelope* envelope = nullptr;
  const std::string* last_reason = nullptr;  // Why it was rejected before, if it is being replayed.

  bool is_tombstone() const { return !value_bytes || deletes; }
  // Returns TOPIC:PARTITION:OFFSET.
  std::string place() const { return absl::StrCat(*partition, ":", offset); }
};

}  // namespace oncesink
