#include "record/transform/config.h"

#include <algorithm>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_join.h"

namespace oncesink::transform {
namespace {

using config::Field;
using config::Node;
using config::Options;

constexpr size_t kMaxSteps = 100;
// Steps that copy can double the places of a field, again and again.
constexpr size_t kMostPlaces = 100;

const std::vector<StepKind>& Kinds() {
  static const absl::NoDestructor<std::vector<StepKind>> kinds([] {
    std::vector<StepKind> all;
    for (const auto list :
         {SetSteps, NamingSteps, PickingSteps, CastSteps, TimeSteps, HidingSteps, RoutingSteps})
      all.append_range(list());
    return all;
  }());
  return *kinds;
}

void DeclareStep(Options& options, const StepKind& kind, Step& step, Filter& filter) {
  options.Add("type", std::ignore, config::Word({kind.name}), config::Required(), "");
  options.Add("filter", filter, Filter::Type(), config::Unset(), "");
  step.Declare(options);
}

std::optional<StepConfig> ParseStep(const Field& field) {
  std::vector<std::string> names;
  for (const StepKind& kind : Kinds()) names.push_back(kind.name);
  if (field.node().kind != Node::Kind::kObject)
    return field.Fail(R"(expected an object, such as {"type": "flatten"})");
  const Node* type = field.node().Find("type");
  if (type == nullptr) {
    return field.Member(field.node(), "type")
        .Fail(absl::StrCat("is required: one of ", absl::StrJoin(names, ", ")));
  }
  const std::optional<size_t> place = config::Word(names).parse(field.Member(*type, "type"));
  if (!place) return std::nullopt;

  const size_t problems = field.problem_count();
  StepConfig parsed = {&Kinds()[*place]};
  std::unique_ptr<Step> step = parsed.kind->make();
  Options options;
  DeclareStep(options, *parsed.kind, *step, parsed.filter);
  options.Parse(field);
  if (options.Parsed("filter") && parsed.filter.conditions.empty())
    options.Fail("filter", "must not be empty");
  if (field.problem_count() == problems) step->Check(options);
  if (field.problem_count() > problems) return std::nullopt;
  parsed.step = std::move(step);
  return parsed;
}

// Returns a step that has renamed the field, so that the last of `steps` can never find it.
std::optional<size_t> FindRenamer(absl::Span<const StepConfig> steps, const Selector& field) {
  const Path path = PathOf(field);
  for (size_t i = steps.size() - 1; i-- > 0;) {
    const Step::Naming naming = steps[i].step->naming();
    if (naming == Step::Naming::kKeeps) continue;
    if (naming == Step::Naming::kAdds || !steps[i].filter.conditions.empty()) break;
    if (steps[i].step->Follow(path) != std::vector<Path>{path}) return i;
    if (naming == Step::Naming::kFlattens) break;
  }
  return std::nullopt;
}

// Any other step would do nothing. With these, the field would pass in the clear.
bool CheckHiddenFields(absl::Span<const StepConfig> steps, const Field& list) {
  const size_t problems = list.problem_count();
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!steps[i].step->hides()) continue;
    for (const Selector& field : steps[i].step->Targets()) {
      const std::optional<size_t> renamer = FindRenamer(steps.first(i + 1), field);
      if (!renamer) continue;
      list.Element(list.node(), i)
          .Member(list.node(), "fields")
          .Fail(absl::StrCat(field.text(), " has another name after step ", *renamer, ", ",
                             steps[*renamer].kind->name, "; put this step before that one"));
    }
  }
  return list.problem_count() == problems;
}

config::Shape StepShape() {
  std::vector<std::string> schemas;
  std::vector<config::Key> keys;
  for (const StepKind& kind : Kinds()) {
    Options options;
    Filter filter;
    const std::unique_ptr<Step> step = kind.make();
    DeclareStep(options, kind, *step, filter);
    schemas.push_back(options.Schema());
    // Keys of one name are all plain, or all secret. The first that is listed takes any JSON.
    keys.append_range(options.Describe());
  }
  return {.name = "step",
          .schema = absl::StrCat(R"({"anyOf": [)", absl::StrJoin(schemas, ","), "]}"),
          .exposure = config::ExposureOf(std::move(keys))};
}

}  // namespace

config::Type<Config> Config::Type() {
  static const absl::NoDestructor<config::Shape> shape(StepShape());
  const auto list = config::ListOf<StepConfig>({*shape, ParseStep});
  return {list.shape, [list](const Field& field) -> std::optional<Config> {
            Config config;
            if (field.node().kind == Node::Kind::kList && field.node().children.empty())
              return config;
            std::optional<std::vector<StepConfig>> steps = list.parse(field);
            if (!steps) return std::nullopt;
            if (steps->size() > kMaxSteps)
              return field.Fail(absl::StrCat("takes at most ", kMaxSteps, " steps"));
            if (!CheckHiddenFields(*steps, field)) return std::nullopt;
            config.steps_ = *std::move(steps);
            for (size_t i = 0; i < config.steps_.size(); ++i) {
              for (const Alteration& made : config.steps_[i].step->Alterations()) {
                for (const Path& path : config.Follow(made.path, i + 1))
                  config.lineage_.alterations.insert({path, made.method, made.is_per_event, i});
              }
            }
            return config;
          }};
}

std::string Config::Markdown() {
  std::string text =
      "Each [step](transforms.md) has a `type`, and may have a `filter`: a list of "
      "[conditions](#condition) that must all hold for it to apply.\n";
  for (const StepKind& kind : Kinds()) {
    Options options;
    const std::unique_ptr<Step> step = kind.make();
    step->Declare(options);
    absl::StrAppend(&text, "\n### `", kind.name, "`\n\n", kind.help, "\n");
    if (!options.Keys().empty()) absl::StrAppend(&text, "\n", options.Markdown());
  }
  return text;
}

std::string Config::NameOf(size_t step) const {
  return absl::StrCat("transform[", step, "] (", steps_[step].kind->name, ")");
}

bool Config::Changes(Selector::Root root) const {
  return std::ranges::any_of(steps_, [root](const StepConfig& own) {
    return std::ranges::contains(own.step->Targets(), root, &Selector::root);
  });
}

bool Config::hides() const {
  return std::ranges::any_of(steps_, [](const StepConfig& own) { return own.step->hides(); });
}

bool Config::topics_come_from_records() const {
  return std::ranges::any_of(steps_, [](const StepConfig& own) {
    return own.step->routing() == Step::Routing::kByContent;
  });
}

bool Config::topics_vary() const {
  const auto reads_more = [](const Condition& condition) {
    return condition.field.root() != Selector::Root::kTopic;
  };
  return topics_come_from_records() || std::ranges::any_of(steps_, [&](const StepConfig& own) {
           return own.step->routing() != Step::Routing::kNone &&
                  std::ranges::any_of(own.filter.conditions, reads_more);
         });
}

std::set<Path> Config::Follow(const Path& path, size_t first) const {
  std::set<Path> places = {path};
  for (const StepConfig& own : absl::MakeConstSpan(steps_).subspan(first)) {
    std::set<Path> next;
    if (!own.filter.conditions.empty()) next = places;
    for (const Path& place : places) next.insert_range(own.step->Follow(place));
    if (next.size() > kMostPlaces) return {{"value"}};
    places = std::move(next);
  }
  return places;
}

}  // namespace oncesink::transform
