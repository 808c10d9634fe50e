#include "record/template.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace oncesink {

absl::StatusOr<Value> Template::Hole::Pick(const Record& record, Selector::Scratch& scratch) const {
  const Value value = selector.Pick(record, scratch);
  if (value.is_absent()) RETURN_IF_ERROR(selector.CheckReach(record));
  if (value.is_nullish() && !optional) {
    if (selector.value_field() && !record.value.is_container()) {
      return BadData(selector.text(), " is absent, since ",
                     record.is_tombstone()
                         ? "the record is a tombstone"
                         : "the value is not an object, or format.value does not read it as one");
    }
    return BadData(selector.text(), " is ", value.is_absent() ? "absent" : "null",
                   "; to allow that, write {{", selector.text(), "?}}");
  }
  return value;
}

absl::StatusOr<Template> Template::Parse(std::string_view text) {
  std::vector<Part> parts;
  while (!text.empty()) {
    size_t open = text.find("{{");
    // In "{{{key}}}" the first brace is text, as a Redis hash tag needs.
    while (open != std::string_view::npos && text.substr(open).starts_with("{{{")) ++open;
    Part& part = parts.emplace_back(std::string(text.substr(0, open)));
    if (open == std::string_view::npos) break;

    const size_t close = text.find("}}", open);
    if (close == std::string_view::npos) return BadData("a {{ has no closing }}");
    std::string_view inside = absl::StripAsciiWhitespace(text.substr(open + 2, close - open - 2));
    const bool optional = absl::ConsumeSuffix(&inside, "?");
    ASSIGN_OR_RETURN(Selector selector, Selector::Parse(inside));
    part.hole = {std::move(selector), optional};
    text.remove_prefix(close + 2);
  }
  return Template(std::move(parts));
}

config::Type<Template> Template::Type() {
  return config::Plain(
      config::Parsed<Template>({"template", R"({"type": ["string", "number"]})"}, Parse));
}

absl::Status Template::Render(const Record& record, std::string& out) const {
  const size_t start = out.size();
  Selector::Scratch scratch;
  for (const Part& part : parts_) {
    out += part.text;
    if (!part.hole) continue;
    ASSIGN_OR_RETURN(const Value value, part.hole->Pick(record, scratch));
    if (part.hole->fill != nullptr) {
      RETURN_IF_ERROR(At(part.hole->selector.text(), part.hole->fill(value, out)));
    } else if (!value.is_nullish()) {
      AppendText(value, out);
    }
  }
  return check_ != nullptr ? check_(std::string_view(out).substr(start)) : absl::OkStatus();
}

absl::Status Template::CheckFindsDeleted(const Record& tombstone) const {
  constexpr std::string_view kWayOn = "; build it from the record's key, or leave tombstones out";
  RETURN_IF_ERROR(tombstone.CheckFollowsItsWrite());
  Selector::Scratch scratch;
  for (const Part& part : parts_) {
    if (!part.hole) continue;
    const Selector& selector = part.hole->selector;
    if (selector.reads_row() && selector.Pick(tombstone, scratch).is_nullish())
      return BadData("it is built from ", selector.text(), ", and a tombstone has none", kWayOn);
    if (selector.is_per_event()) {
      return BadData("it is built from ", selector.text(),
                     ", in which a delete differs from the write that it undoes", kWayOn);
    }
  }
  return absl::OkStatus();
}

Template Template::With(Fill fill) const {
  Template filled = *this;
  for (Part& part : filled.parts_) {
    if (part.hole) part.hole->fill = fill;
  }
  return filled;
}

bool Template::depends_only_on_topic() const {
  return std::ranges::all_of(parts_, [](const Part& part) {
    return !part.hole || part.hole->selector.root() == Selector::Root::kTopic;
  });
}

void CheckHasBraces(const config::Options& options, std::string_view key, const Template& text) {
  if (text.parts().empty() || text.has_holes()) return;
  const absl::StatusOr<Selector> selector = Selector::Parse(text.parts()[0].text);
  if (selector.ok())
    options.Fail(key, absl::StrCat("is a template; to take it from the record, write {{",
                                   selector->text(), "}}"));
}

}  // namespace oncesink
