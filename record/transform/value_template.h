#pragma once

#include <optional>
#include <string>
#include <vector>

#include "record/template.h"
#include "record/transform/draft.h"
#include "record/transform/lineage.h"

namespace oncesink::transform {

// A JSON template that gives a value and not text, so that what fills a hole keeps its logical
// type. It is thread-safe.
class ValueTemplate {
 public:
  // One scalar of the template, and where it lies.
  struct Leaf {
    Path path;
    const ValueTemplate* part;
  };

  static config::Type<ValueTemplate> Type();

  // The result is not yet counted against the record's limits.
  absl::StatusOr<Value> Fill(Draft& draft) const;

  // `at` is where the whole goes.
  std::vector<Leaf> Leaves(const Path& at) const;
  // These three are for a leaf.
  const Template& text() const { return text_; }
  // Returns what it copies, if it is only one hole.
  const Selector* source() const {
    return text_.only_hole() ? &text_.only_hole()->selector : nullptr;
  }
  const std::string& written() const { return written_; }

 private:
  static std::optional<ValueTemplate> Parse(const config::Field& field);
  absl::StatusOr<Value> FillString(Draft& draft) const;

  config::Node::Kind kind_ = config::Node::Kind::kNull;
  std::string written_;
  Template text_;
  Template name_;  // It has one in an object.
  std::vector<ValueTemplate> children_;
};

// Fills text. Bytes become base64, as they do in JSON.
absl::StatusOr<std::string_view> FillText(const Template& text, Draft& draft);

// Returns whether it reads something in which a delete differs from the write that it undoes.
bool IsPerEvent(const Template& text);
// Returns whether a tombstone has the fields that it reads.
bool CanFill(const Template& text, const Draft& tombstone);
inline bool FillsAsItsWrite(const Template& text, const Draft& tombstone) {
  return !IsPerEvent(text) && CanFill(text, tombstone);
}

}  // namespace oncesink::transform
