// The steps that decide where a record goes, and as what.

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "record/transform/step.h"
#include "record/transform/value_template.h"

namespace oncesink::transform {
namespace {

using config::Unset;

constexpr size_t kLongestTopic = 1000;

// Appends the text, with the group in place of each $1, and $ in place of $$. Returns false if it
// names a group that is not there.
bool AppendWithGroups(std::string_view text, absl::Span<const std::string_view> groups,
                      std::string& out) {
  for (size_t i = 0; i < text.size(); ++i) {
    const char next = text[i] == '$' && i + 1 < text.size() ? text[i + 1] : '\0';
    if (absl::ascii_isdigit(next)) {
      if (std::cmp_greater_equal(next - '0', groups.size())) return false;
      out += groups[next - '0'];
    } else {
      out += text[i];
    }
    if (absl::ascii_isdigit(next) || next == '$') ++i;
  }
  return true;
}

class TopicStep final : public Step {
 public:
  void Declare(config::Options& options) override {
    options.Add("matches", matches_,
                config::Plain(config::Parsed<Regex>({"RE2 pattern"}, Regex::Parse)), Unset(),
                "Only a topic whose whole name matches is changed.");
    options.Add("to", to_, Template::Type(), Unset("`{{topic}}`, with `replace`"),
                "The new name. `$1` is a group of `matches`, and `$$` a plain `$`.");
    options.Add("replace", replacements_, config::MapOf(TextOrEmpty()), Unset(),
                "Each of these texts in the new name is then replaced, as by `{\".\": \"_\"}`.");
  }

  void Check(const config::Options& options) override {
    if (!options.Has("to")) {
      if (!options.Has("replace")) options.Fail("to", "is required");
      to_ = *Template::Parse("{{topic}}");
    }
    if (options.Parsed("to") && to_.parts().empty()) options.Fail("to", "must not be empty");
    if (replacements_.contains("")) options.Fail("replace", "cannot replace an empty text");
    if (options.Has("matches") && !matches_) return;
    const std::vector<std::string_view> groups(matches_ ? matches_->group_count() + 1 : 1);
    std::string unused;
    for (const Template::Part& part : to_.parts()) {
      if (!AppendWithGroups(part.text, groups, unused))
        options.Fail("to", "names a group that `matches` does not have; write a plain $ as $$");
    }
  }

  absl::Status Apply(Draft& draft) override {
    const std::string_view topic = draft.record().topic();
    if (routing() == Routing::kByContent || topic != last_topic_) {
      last_topic_.clear();
      ASSIGN_OR_RETURN(last_name_, NewName(draft));
      last_topic_ = topic;
    }
    if (last_name_) draft.set_topic(*last_name_, routing() == Routing::kByContent);
    return absl::OkStatus();
  }

  Routing routing() const override {
    return to_.depends_only_on_topic() ? Routing::kByTopic : Routing::kByContent;
  }

 private:
  // Returns nothing if the topic stays.
  absl::StatusOr<std::optional<std::string>> NewName(Draft& draft) const {
    const std::string_view topic = draft.record().topic();
    const std::optional<std::vector<std::string_view>> groups =
        matches_ ? matches_->GroupsIn(topic) : std::vector{topic};
    if (!groups) return std::nullopt;
    if (draft.record().is_tombstone() && !FillsAsItsWrite(to_, draft)) {
      draft.Doubt("the topic is named by something that a tombstone does not share with its write");
      return std::nullopt;
    }
    std::string name;
    for (const Template::Part& part : to_.parts()) {
      AppendWithGroups(part.text, *groups, name);
      ASSIGN_OR_RETURN(const std::string_view filled, FillText(Template({{"", part.hole}}), draft));
      name += filled.substr(0, kLongestTopic + 1);
    }
    if (name.size() <= kLongestTopic) absl::StrReplaceAll(replacements_, &name);
    if (name.empty() || name.size() > kLongestTopic)
      return BadData("the topic's name would be empty, or longer than ", kLongestTopic, " bytes");
    return name;
  }

  std::optional<Regex> matches_;
  Template to_;
  config::Map<std::string> replacements_;
  std::string last_topic_;
  std::optional<std::string> last_name_;
};

// It would otherwise do away with every record.
class FilteredStep : public Step {
 public:
  void Declare(config::Options& /*options*/) override {}
  void Check(const config::Options& options) override {
    if (!options.Has("filter")) options.Fail("filter", "is required");
  }
};

class DeleteStep final : public FilteredStep {
 public:
  absl::Status Apply(Draft& draft) override {
    draft.MakeTombstone();
    return absl::OkStatus();
  }
};

class SkipStep final : public FilteredStep {
 public:
  absl::Status Apply(Draft& draft) override {
    draft.Skip();
    return absl::OkStatus();
  }
};

}  // namespace

std::vector<StepKind> RoutingSteps() {
  return {KindOf<TopicStep>("topic", "Changes the topic that later steps and the sink see."),
          KindOf<DeleteStep>("delete",
                             "Makes a tombstone of each record that passes `filter`. Its value "
                             "still serves to find the row."),
          KindOf<SkipStep>("skip", "Counts each record that passes `filter` as filtered.")};
}

}  // namespace oncesink::transform
