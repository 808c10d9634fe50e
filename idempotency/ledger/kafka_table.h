#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "clients/kafka/producer.h"
#include "clients/kafka/scan.h"

namespace oncesink {

// One partition of a compacted topic, as a table whose values may be of any size: a value is split
// into records that fit the topic. One thread at a time uses it.
class KafkaTable {
 public:
  // Where a row's records lie.
  struct Place {
    NextOffset from{};
    NextOffset until{};
    size_t bytes = 0;
  };
  using Index = std::map<std::string, Place, std::less<>>;
  // An erased row has no value.
  using Visit = absl::FunctionRef<absl::Status(const std::string& key,
                                               std::optional<std::string_view> value)>;

  explicit KafkaTable(Partition partition) : partition_(std::move(partition)) {}

  // These two write into the producer's open transaction.
  absl::Status Put(kafka::Producer& producer, const std::string& key, std::string_view value);
  absl::Status Erase(kafka::Producer& producer, const std::string& key);
  // Frees what is known of a row, once its erasure is committed.
  void Forget(const std::string& key);

  // Reads what has changed since the last call, up to where `edge` is now. Returns whether it got
  // there, or was held up by an open transaction for longer than `patience`.
  absl::StatusOr<bool> Follow(kafka::Admin& admin, Edge edge, absl::Duration patience,
                              Visit visit = IgnoreRow);
  // Returns the rows that Follow has found.
  const Index& index() const { return index_; }
  // Reads these rows again. Those that are gone are left out.
  absl::StatusOr<std::map<std::string, std::string>> Fetch(kafka::Admin& admin,
                                                           absl::Span<const std::string> keys);

  // Makes Follow start over.
  void Rewind();
  bool is_rewound() const { return !next_; }
  void set_max_batch_bytes(int64_t bytes) { max_batch_bytes_ = bytes; }

 private:
  // Joins the parts of values, which other transactions' records may lie between.
  class Joiner {
   public:
    struct Row {
      std::string key;
      std::optional<std::string> value;
      Place place;
      size_t parts = 0;
    };

    // Returns the row that this record completes, if any.
    absl::StatusOr<std::optional<Row>> Add(const kafka::Scanned& record);

   private:
    std::map<std::string, Row, std::less<>> begun_;
  };

  static absl::Status IgnoreRow(const std::string& /*key*/,
                                std::optional<std::string_view> /*value*/) {
    return absl::OkStatus();
  }
  absl::Status EraseParts(kafka::Producer& producer, const std::string& key, size_t first);
  absl::Status Send(kafka::Producer& producer, std::string_view key, size_t part,
                    std::optional<std::string_view> value) const;

  const Partition partition_;
  int64_t max_batch_bytes_ = kafka::kUsualBatchBytes;
  std::optional<NextOffset> next_;
  Joiner joiner_;
  Index index_;
  std::map<std::string, size_t> parts_;  // Of the rows that have several.
};

}  // namespace oncesink
