// The steps that choose which parts of a record go on.

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "record/transform/step.h"

namespace oncesink::transform {
namespace {

using Root = Selector::Root;

class DropStep final : public Step {
 public:
  void Declare(config::Options& options) override {
    options.Add("fields", fields_, config::ListOf(FieldType()), config::Required(),
                "A field that is absent is no error. `key` leaves the record with none.");
  }

  void Check(const config::Options& options) override {
    if (std::ranges::contains(fields_, "value", &Selector::text))
      options.Fail("fields", "to remove the whole value, use a step of type delete");
    // Removing an item moves those after it.
    std::ranges::sort(fields_, [](const Selector& a, const Selector& b) {
      return std::ranges::lexicographical_compare(b.steps(), a.steps());
    });
  }

  absl::Status Apply(Draft& draft) override {
    for (const Selector& field : fields_) {
      RETURN_IF_ERROR(draft.Edit(field, Draft::IfAbsent::kPass, [](Value& value) {
        value = {};
        return absl::OkStatus();
      }));
    }
    return absl::OkStatus();
  }

  std::vector<Selector> Targets() const override { return fields_; }

 private:
  std::vector<Selector> fields_;
};

class KeepStep final : public Step {
 public:
  void Declare(config::Options& options) override {
    options.Add("fields", fields_, config::ListOf(FieldType()), config::Required(),
                "The value, the key and the headers each stay whole unless a field is in them.");
  }

  absl::Status Apply(Draft& draft) override {
    for (const Root root : {Root::kValue, Root::kKey, Root::kHeaders}) {
      Wanted wanted;
      for (const Selector& field : fields_) {
        if (field.root() == root) wanted.push_back(&field);
      }
      if (wanted.empty()) continue;
      if (root == Root::kHeaders) {
        KeepHeaders(wanted, draft);
        continue;
      }
      RETURN_IF_ERROR(
          draft.Edit(*wanted[0], 0, Draft::IfAbsent::kPass, [&](Value& whole) -> absl::Status {
            RETURN_IF_ERROR(Prune(whole, wanted, 0, draft));
            if (!whole.is_absent()) return absl::OkStatus();
            return BadData(wanted[0]->TextUpTo(0), " has no fields to keep");
          }));
    }
    return absl::OkStatus();
  }

  std::vector<Selector> Targets() const override { return fields_; }

 private:
  using Wanted = absl::InlinedVector<const Selector*, 8>;

  static bool Picks(const Selector::Step& step, const Value& child, size_t place) {
    if (const auto* name = std::get_if<std::string>(&step)) return *name == child.name();
    const auto* index = std::get_if<size_t>(&step);
    return index == nullptr || *index == place;
  }

  // All that are wanted have picked `part` with their first `depth` steps.
  static absl::Status Prune(Value& part, const Wanted& wanted, size_t depth, Draft& draft) {
    if (std::ranges::contains(wanted, depth, &Selector::depth) || part.is_nullish() ||
        draft.IsUnavailable(part))
      return absl::OkStatus();
    for (const Selector* field : wanted) RETURN_IF_ERROR(CheckStepFits(*field, depth, part));
    const absl::Span<Value> kept = draft.arena().Make<Value>(part.children().size());
    size_t count = 0;
    for (size_t place = 0; place < kept.size(); ++place) {
      const Value& child = part.children()[place];
      Wanted below;
      for (const Selector* field : wanted) {
        if (Picks(field->steps()[depth], child, place)) below.push_back(field);
      }
      if (below.empty()) continue;
      Value pruned = child;
      RETURN_IF_ERROR(Prune(pruned, below, depth + 1, draft));
      // Leaving it out would move the items after it.
      if (pruned.is_absent() && part.kind() == Value::Kind::kArray)
        return BadData(below[0]->TextUpTo(depth), "[", place, "] has no fields to keep");
      if (!pruned.is_absent()) kept[count++] = pruned.Named(child.name());
    }
    part = part.is_container() ? WithChildren(part, kept.first(count)) : Value();
    return absl::OkStatus();
  }

  static void KeepHeaders(const Wanted& wanted, Draft& draft) {
    std::vector<Header> kept;
    for (const Header& header : draft.record().headers) {
      const auto names_it = [&](const Selector* field) {
        return std::get<std::string>(field->steps()[0]) == header.name;
      };
      if (std::ranges::any_of(wanted, names_it)) kept.push_back(header);
    }
    draft.set_headers(kept);
  }

  std::vector<Selector> fields_;
};

class ExtractStep final : public Step {
 public:
  void Declare(config::Options& options) override {
    options.Add("field", field_, Selector::Type(), config::Required(),
                "A part of the value or of the key. If it is absent, the record is rejected.");
  }

  void Check(const config::Options& options) override {
    const bool is_of_a_root = field_.root() == Root::kValue || field_.root() == Root::kKey;
    if (options.Parsed("field") && (!is_of_a_root || field_.is_whole())) {
      options.Fail("field",
                   "must be a part of value or key, as in value.data; to take something else, "
                   "use a step of type set");
    }
  }

  absl::Status Apply(Draft& draft) override {
    return draft.Edit(field_, 0, Draft::IfAbsent::kPass, [&](Value& whole) -> absl::Status {
      if (whole.is_nullish()) return absl::OkStatus();
      const Value part = field_.PickFrom(whole);
      // A delete may carry less than a write does.
      const bool may_lack = field_.root() == Root::kValue && draft.record().is_tombstone();
      if (part.is_absent()) RETURN_IF_ERROR(field_.CheckReach(draft.record()));
      if (part.is_absent() && !may_lack) return BadData(field_.text(), " is absent");
      if (draft.IsUnavailable(part)) return BadData("the change event leaves out ", field_.text());
      whole = part;
      return absl::OkStatus();
    });
  }

  std::vector<Selector> Targets() const override { return {field_}; }
  Naming naming() const override { return Naming::kAdds; }

  std::vector<Path> Follow(const Path& path) const override {
    const Path from = PathOf(field_);
    if (path[0] != from[0]) return {path};
    if (StartsWith(path, from)) return {Moved(path, from.size(), {from[0]})};
    if (StartsWith(from, path)) return {{from[0]}};
    return {};
  }

 private:
  Selector field_;
};

}  // namespace

std::vector<StepKind> PickingSteps() {
  return {KindOf<DropStep>("drop", "Removes fields."),
          KindOf<KeepStep>("keep", "Removes all other fields."),
          KindOf<ExtractStep>("extract", "Makes one part the whole value, or the whole key.")};
}

}  // namespace oncesink::transform
