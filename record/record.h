#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "base/header.h"
#include "base/partition.h"
#include "base/status.h"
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

struct Shaping;

// What surrounds one item of an array, where a sink takes each item as a record.
struct ItemContext {
  Value outer_value;
  absl::Span<const Value> parent_key;
  int64_t position = 0;
};

// A Kafka record. It owns no memory.
struct Record {
  const Partition* partition = nullptr;
  Offset offset{};
  int32_t leader_epoch = kNoLeaderEpoch;
  bool deletes = false;     // By its envelope or by a step, though it has bytes.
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
  const Shaping* shaping = nullptr;          // It is set once the record has been transformed.
  const ItemContext* item = nullptr;

  bool is_tombstone() const { return !value_bytes || deletes; }
  // Returns the row that a tombstone carries. It is null or absent if there is none.
  Value deleted_row() const {
    return value.is_nullish() && envelope != nullptr ? envelope->deleted_row : value;
  }
  // Returns the topic as templates see it, which a step may have changed.
  std::string_view topic() const;
  // Returns the record as it was decoded, before any step.
  const Record& as_read() const;
  // It is bad data for a tombstone to which the steps could not do what they did to the write that
  // it undoes.
  absl::Status CheckFollowsItsWrite() const;
  // Returns the text without what steps have hashed or masked in this record.
  std::string Conceal(std::string_view text) const;
  // Returns TOPIC:PARTITION:OFFSET.
  std::string place() const { return absl::StrCat(*partition, ":", offset); }
};

// What the steps of a transform have done to a record, beside changing its parts.
struct Shaping {
  Record original;
  std::string_view topic;
  bool topic_is_from_content = false;  // So records can make up any number of names.
  bool replaces_value_bytes = false;   // They do not hold the value any more.
  std::string_view doubt;              // Why a tombstone may not find what its write has made.
  absl::Span<const std::string_view> hidden;  // These texts were hashed or masked.
};

inline std::string_view Record::topic() const {
  return shaping != nullptr ? shaping->topic : partition->topic;
}

inline const Record& Record::as_read() const {
  return shaping != nullptr ? shaping->original : *this;
}

}  // namespace oncesink
