#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "record/envelopes/unavailable.h"
#include "record/formats/meaning.h"
#include "record/selector.h"

namespace oncesink::transform {

// A record on its way through the steps. Values are never changed in place: an edit copies the
// containers above it into the arena. Each failure is bad data.
//
// The value of a tombstone is here the row that it carries, if it has one.
class Draft {
 public:
  // What a change does about a field that is not there.
  enum class IfAbsent {
    kPass,
    kPassIfSure,  // It is bad data if the field may be there in another spelling or shape.
    kCreate,
  };
  // It may replace the value. To remove the field, it makes the value absent.
  using Change = absl::FunctionRef<absl::Status(Value&)>;

  // With `is_discreet`, no message shows a value.
  Draft(const Record& record, ValueMaker& make, const UnavailableMarker& marker, bool is_discreet);

  const Record& record() const { return record_; }
  // Returns the record as sinks would get it now. It has no shaping.
  Record Finish() const;

  // Changes each part that `field` picks.
  absl::Status Edit(const Selector& field, IfAbsent if_absent, Change change) {
    return Edit(field, field.depth(), if_absent, change);
  }
  // Does the same for the parts that its first `depth` steps pick.
  absl::Status Edit(const Selector& field, size_t depth, IfAbsent if_absent, Change change);
  void set_headers(absl::Span<const Header> headers) { record_.headers = arena().CopyAll(headers); }
  void set_topic(std::string_view topic, bool is_from_content);
  void MakeTombstone() { record_.deletes = true; }
  void Skip() { is_skipped_ = true; }
  // Notes why this tombstone may not find what its write has made. The first reason stays.
  void Doubt(std::string_view reason);
  // Keeps the texts in the value out of later messages.
  void Hide(const Value& value);

  // Checks a value that a step puts at `field`, and counts it against the limits of a record.
  absl::Status Admit(const Value& value, const Selector& field) {
    return Admit(value, field.depth(), field.root() == Selector::Root::kValue);
  }
  // Counts one text against them, and returns its copy in the arena.
  absl::StatusOr<std::string_view> Keep(std::string_view text);

  // Returns whether it is a tombstone that carries no row.
  bool is_bare() const { return record_.is_tombstone() && record_.value.is_nullish(); }
  // Returns whether a null in the row may only mean that the source did not log that column.
  bool may_lack_fields() const { return envelope_ != nullptr && envelope_->may_hold_fillers; }
  // Returns whether the value only stands in for a column that a change event leaves out.
  bool IsUnavailable(const Value& value) const {
    return envelope_ != nullptr && envelope_->lacks_columns && marker_.Matches(value);
  }
  bool is_skipped() const { return is_skipped_; }
  // Describes a value for a message.
  std::string Show(const Value& value) const;

  ValueMaker& make() const { return make_; }
  Arena& arena() const { return make_.arena(); }
  Shaping& shaping() { return shaping_; }
  std::vector<std::string_view>& hidden() { return hidden_; }

 private:
  class Editor;

  absl::Status Admit(const Value& value, size_t depth, bool is_in_value);
  absl::Status EditHeader(const std::string& name, IfAbsent if_absent, Change change);

  ValueMaker& make_;
  const UnavailableMarker& marker_;
  const bool is_discreet_;
  const size_t arena_at_start_;
  const Envelope* const envelope_;
  const bool row_is_in_envelope_;
  Record record_;
  Shaping shaping_;
  std::vector<std::string_view> hidden_;
  bool is_skipped_ = false;
};

// Returns a container of the same kind with other parts, and with the type that suits those.
Value WithChildren(const Value& container, absl::Span<const Value> children);

// It is bad data if step `depth` of `field` cannot be meant for that part. It would find nothing
// there, and a field that is to be hidden would pass in the clear.
absl::Status CheckStepFits(const Selector& field, size_t depth, const Value& part);

}  // namespace oncesink::transform
