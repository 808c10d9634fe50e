#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "config/options.h"
#include "record/selector.h"

namespace oncesink {

// A string with {{selector}} holes. It is thread-safe.
class Template {
 public:
  // Appends a value as the hole's place needs it. It is null or absent only if the hole is
  // optional.
  using Fill = absl::Status (*)(const Value& value, std::string& out);

  // Looks at all that has been rendered.
  using Check = absl::Status (*)(std::string_view text);

  struct Hole {
    Selector selector;
    bool optional = false;  // Written {{selector?}}.
    Fill fill = nullptr;    // By default as it is, for places that are binary-safe.

    // It is bad data where the value is absent or null, unless the hole is optional.
    absl::StatusOr<Value> Pick(const Record& record, Selector::Scratch& scratch) const;
  };

  // Fixed text, and the hole after it if there is one. Callers that bind what fills a hole as a
  // parameter walk these themselves.
  struct Part {
    std::string text;
    std::optional<Hole> hole;
  };

  Template() = default;
  explicit Template(std::vector<Part> parts, Check check = nullptr)
      : parts_(std::move(parts)), check_(check) {}

  static absl::StatusOr<Template> Parse(std::string_view text);
  static config::Type<Template> Type();

  // Appends the text with each hole filled.
  absl::Status Render(const Record& record, std::string& out) const;

  // Call it for a tombstone, where the text says what is deleted. It is bad data if that cannot be
  // the text that the write had.
  absl::Status CheckFindsDeleted(const Record& tombstone) const;

  const std::vector<Part>& parts() const { return parts_; }
  bool has_holes() const { return !parts_.empty() && parts_[0].hole.has_value(); }
  // Returns the hole, if the template is nothing else. What fills it can then keep its type.
  const Hole* only_hole() const {
    return parts_.size() == 1 && parts_[0].text.empty() && has_holes() ? &*parts_[0].hole : nullptr;
  }
  // Returns the same template, with every hole filled in that way.
  Template With(Fill fill) const;
  // Returns whether all records of one topic give the same text.
  bool depends_only_on_topic() const;

 private:
  std::vector<Part> parts_;
  Check check_ = nullptr;
};

// Reports a template such as value.id, which would be the same text for every record.
void CheckHasBraces(const config::Options& options, std::string_view key, const Template& text);

}  // namespace oncesink
