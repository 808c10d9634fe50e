#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/status.h"
#include "config/types.h"
#include "record/record.h"

namespace oncesink {

// Picks a part of a record: value.items[0].sku, headers.trace-id, topic[2]. Thread-safe.
class Selector {
 public:
  enum class Root {
    kKey,
    kValue,
    kHeaders,
    kTopic,
    kPartition,
    kOffset,
    kTimestamp,
    kEnvelope,
    kIdentity
  };
  // Holds the digits of a partition, offset or timestamp for as long as the picked value is used.
  using Scratch = std::array<char, 20>;

  static absl::StatusOr<Selector> Parse(std::string_view text);
  static config::Type<Selector> Type();
  // What the record's envelope identifies it by.
  static Selector Identity();

  Value Pick(const Record& record, Scratch& scratch) const;

  Root root() const { return root_; }
  // The value's own field that the selector goes through, if any.
  std::optional<std::string_view> value_field() const;
  bool is_whole() const { return steps_.empty(); }

  // One spelling for all the ways to write it. The ledger stores a hash of this.
  const std::string& text() const { return text_; }

 private:
  using Step = std::variant<std::string, size_t>;

  absl::Status ParseSteps(std::string_view text);
  absl::Status CheckSteps() const;
  Value Descend(Value value) const;

  Root root_ = Root::kValue;
  std::vector<Step> steps_;
  std::string text_;
};

}  // namespace oncesink
