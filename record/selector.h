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

// Picks a part of a record: value.items[0].sku, headers.trace-id, topic[2]. It is thread-safe.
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
    kItem,  // Only a table's config has it, until ForItem.
    kIdentity,
    // These three pick from around an item. See ItemContext.
    kOuterValue,
    kParentKey,
    kPosition,
  };
  // What a selector may hold beside the usual.
  enum class Dialect {
    kUsual,
    kWithEveryItem,
    kWithItemRoot,
    kOfResponse,  // It has only the roots `response` and `item`, which pick the key and the value.
  };
  // It is written [*].
  struct EveryItem {
    friend auto operator<=>(EveryItem, EveryItem) = default;
  };
  using Step = std::variant<std::string, size_t, EveryItem>;
  // Holds the digits of a partition, offset or timestamp for as long as the picked value is used.
  using Scratch = std::array<char, 20>;

  static absl::StatusOr<Selector> Parse(std::string_view text);
  static absl::StatusOr<Selector> ParseIn(Dialect dialect, std::string_view text);
  static config::Type<Selector> Type() { return TypeIn(Dialect::kUsual); }
  static config::Type<Selector> TypeIn(Dialect dialect);
  // Returns what the record's envelope identifies it by.
  static Selector Identity();
  // Selects the value's own field of that name.
  static Selector OfField(std::string_view name);
  // These two are for the record of an item. Messages call them `text`.
  static Selector OfParentKey(size_t place, std::string text);
  static Selector OfPosition();

  // Returns the selector that picks the same from the record of an item, whose value is the item.
  Selector ForItem() const;

  Value Pick(const Record& record, Scratch& scratch) const;
  // Takes the same steps from another value than the record's.
  Value PickFrom(const Value& root) const { return Descend(root, steps_.size()); }
  // It is bad data if the selector steps into a string that holds JSON, where it can find nothing.
  absl::Status CheckReach(const Record& record) const;
  // Returns a copy of `root` in which the part that the steps pick, and that must exist, is `part`.
  Value Replace(const Value& root, const Value& part, Arena& arena) const {
    return Replace(root, part, arena, 0);
  }

  Root root() const { return root_; }
  // Returns the value's own field that the selector goes through, if any.
  std::optional<std::string_view> value_field() const;
  // Does the same for the value around an item.
  std::optional<std::string_view> outer_field() const;
  absl::Span<const Step> steps() const { return steps_; }
  bool is_whole() const { return steps_.empty(); }
  size_t depth() const { return steps_.size(); }
  // Returns whether the other picks what this one does, or a part of it.
  bool Contains(const Selector& other) const;
  // Returns whether it picks from the value, or from the row that a change event writes.
  bool reads_row() const;
  // Returns whether it picks something of the event and not of its subject, such as the offset. A
  // delete then has another value than the write that it undoes.
  bool is_per_event() const;

  // Returns one spelling for all the ways to write it. The ledger stores a hash of this.
  const std::string& text() const { return text_; }
  // Returns the same for its first steps.
  std::string TextUpTo(size_t depth) const;

 private:
  absl::Status ParseRoot(Dialect dialect, std::string_view root, std::string_view text);
  absl::Status ParseSteps(Dialect dialect, std::string_view text);
  std::optional<std::string_view> FieldUnder(Root root) const;
  absl::Status CheckSteps() const;
  Value Descend(Value value, size_t depth) const;
  Value RootOf(const Record& record) const;
  Value Replace(const Value& root, const Value& part, Arena& arena, size_t depth) const;

  Root root_ = Root::kValue;
  std::string_view root_name_ = "value";
  std::vector<Step> steps_;
  std::string text_;
};

}  // namespace oncesink
