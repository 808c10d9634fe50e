// The steps that write fields from templates.

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "record/transform/step.h"
#include "record/transform/value_template.h"

namespace oncesink::transform {
namespace {

class SetStep final : public Step {
 public:
  explicit SetStep(bool only_if_null) : only_if_null_(only_if_null) {}

  void Declare(config::Options& options) override {
    options.Add("fields", fields_, ByFieldType(ValueTemplate::Type()), config::Required(),
                "All holes are filled from the record as it was before this step.");
  }

  void Check(const config::Options& options) override {
    for (const auto& [field, content] : fields_) {
      if (content.source() != nullptr || content.text().parts().empty()) continue;
      // A word such as "value" or "key" is also ordinary text.
      if (content.written().contains('.'))
        CheckHasBraces(options, "fields." + field.text(), content.text());
    }
  }

  absl::Status Apply(Draft& draft) override {
    absl::InlinedVector<absl::StatusOr<Value>, 4> values;
    for (const auto& [field, content] : fields_) {
      if (draft.record().is_tombstone() && field.root() == Selector::Root::kKey)
        DoubtUnlessFilled(field, content, draft);
      values.push_back(content.Fill(draft));
    }
    for (size_t i = 0; i < fields_.size(); ++i) {
      const Selector& field = fields_[i].first;
      // The row's own value may have been left out of the delete.
      if (only_if_null_ && field.root() == Selector::Root::kValue && draft.may_lack_fields())
        continue;
      RETURN_IF_ERROR(draft.Edit(field, Draft::IfAbsent::kCreate, [&](Value& old) -> absl::Status {
        if (only_if_null_ && !old.is_nullish()) return absl::OkStatus();
        if (!values[i].ok()) return At(field.text(), values[i].status());
        old = *values[i];
        return draft.Admit(old, field);
      }));
    }
    return absl::OkStatus();
  }

  std::vector<Selector> Targets() const override { return FieldsOf(fields_); }
  Naming naming() const override { return Naming::kAdds; }

  // A copy of another field is as good as that field.
  std::vector<Alteration> Alterations() const override {
    std::vector<Alteration> all;
    for (const auto& [path, part] : Leaves()) {
      const bool is_per_event = IsPerEvent(part->text());
      if (part->source() == nullptr || is_per_event)
        all.push_back({path, "set " + part->written(), is_per_event});
    }
    return all;
  }

  std::vector<Path> Follow(const Path& path) const override {
    std::vector<Path> places = {path};
    for (const auto& [to, part] : Leaves()) {
      if (part->source() == nullptr) continue;
      const Path from = PathOf(*part->source());
      if (StartsWith(path, from) || StartsWith(from, path))
        places.push_back(Moved(path, from.size() < path.size() ? from.size() : path.size(), to));
    }
    return places;
  }

 private:
  std::vector<ValueTemplate::Leaf> Leaves() const {
    std::vector<ValueTemplate::Leaf> leaves;
    for (const auto& [field, content] : fields_) leaves.append_range(content.Leaves(PathOf(field)));
    return leaves;
  }

  void DoubtUnlessFilled(const Selector& field, const ValueTemplate& content, Draft& draft) const {
    if (only_if_null_ && !field.PickFrom(draft.record().key).is_nullish()) return;
    for (const auto& [path, part] : content.Leaves({})) {
      if (FillsAsItsWrite(part->text(), draft)) continue;
      draft.Doubt(absl::StrCat(field.text(), " is set from ", part->written(),
                               ", which a tombstone does not share with the write that it undoes"));
    }
  }

  bool only_if_null_;
  ByField<ValueTemplate> fields_;
};

}  // namespace

std::vector<StepKind> SetSteps() {
  return {KindOf<SetStep>("set", "Writes fields. `key` and `value` may be set whole.", false),
          KindOf<SetStep>("default", "Writes those fields that are absent or null.", true)};
}

}  // namespace oncesink::transform
