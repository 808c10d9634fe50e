#include "record/transform/transformer.h"

#include <algorithm>

namespace oncesink::transform {

Transformer::Transformer(const Config& config, const DecoderConfig& format)
    : config_(config),
      marker_(format.debezium.unavailable_value, format.bytes_are_hex),
      hides_(config.hides()),
      changes_value_(config.Changes(Selector::Root::kValue)),
      changes_key_(config.Changes(Selector::Root::kKey)) {
  for (const StepConfig& own : config.steps()) steps_.push_back(own.kind->copy(*own.step));
}

absl::StatusOr<bool> Transformer::Apply(Record& record, Arena& arena, const Observer& observer) {
  if (steps_.empty()) return true;
  ValueMaker make(arena, json_);
  RETURN_IF_ERROR(make.Spend(record.value_bytes.value_or("").size(), /*depth=*/0));
  Draft draft(record, make, marker_, hides_);
  draft.hidden() = std::move(spare_hidden_);
  draft.hidden().clear();
  for (size_t i = 0; i < steps_.size() && !draft.is_skipped(); ++i) {
    const bool had_doubt = !draft.shaping().doubt.empty();
    const absl::StatusOr<bool> has_applied = ApplyStep(i, draft);
    if (!has_applied.ok()) return At(config_.NameOf(i), has_applied.status());
    if (std::string_view& doubt = draft.shaping().doubt; !had_doubt && !doubt.empty()) {
      doubt = arena.Copy(absl::StrCat(config_.NameOf(i), ": ", doubt,
                                      "; use the record's key, or leave tombstones out"));
    }
    if (observer && *has_applied) observer(i, Finish(draft));
  }
  if (!draft.is_skipped()) record = Finish(draft);
  spare_hidden_ = std::move(draft.hidden());
  return !draft.is_skipped();
}

absl::StatusOr<bool> Transformer::ApplyStep(size_t index, Draft& draft) {
  Step& step = *steps_[index];
  if (const Filter& filter = config_.steps()[index].filter; !filter.conditions.empty()) {
    RETURN_IF_ERROR(At("filter", filter.CheckReach(draft.record())));
    const std::optional<bool> holds = filter.Decide(draft.record(), draft.record().value);
    if (!holds) RETURN_IF_ERROR(ApplyBlindly(step, draft));
    if (!holds.value_or(false)) return false;
  }
  RETURN_IF_ERROR(step.Apply(draft));
  return true;
}

// A tombstone lacks what the step's filter tests, so nobody knows whether its write went through
// the step. Whatever the step may have changed must then not be used to find the row.
absl::Status Transformer::ApplyBlindly(const Step& step, Draft& draft) {
  const std::vector<Selector> targets = step.Targets();
  if (step.routing() != Step::Routing::kNone ||
      std::ranges::contains(targets, Selector::Root::kKey, &Selector::root))
    draft.Doubt("its filter tests a field that a tombstone lacks");
  if (step.Alterations().empty()) return absl::OkStatus();
  for (const Selector& field : targets) {
    // A key or a header that is to be hidden does not pass either.
    if (field.root() != Selector::Root::kValue && !step.hides()) continue;
    RETURN_IF_ERROR(draft.Edit(field, Draft::IfAbsent::kPass, [](Value& value) {
      value = Value::Null();
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

// If the steps may change a part, sinks write it anew for every record. So all look alike.
Record Transformer::Finish(Draft& draft) const {
  Arena& arena = draft.arena();
  Record done = draft.Finish();
  Shaping& shaping = arena.CopyAll<Shaping>({draft.shaping()})[0];
  shaping.hidden = arena.CopyAll<std::string_view>(draft.hidden());
  shaping.replaces_value_bytes = changes_value_ || done.deletes != shaping.original.deletes;
  done.shaping = &shaping;
  done.is_verbatim &= !shaping.replaces_value_bytes;
  if (!changes_key_) return done;
  done.key_is_verbatim = false;
  done.key_bytes.reset();
  if (done.key.is_nullish()) return done;
  std::string text;
  AppendText(done.key, text);
  done.key_bytes = arena.Copy(text);
  return done;
}

std::vector<std::string> Transformer::TopicsAtSink(absl::Span<const std::string> topics) {
  std::vector<std::string> routed;
  if (config_.topics_vary()) return routed;
  Arena arena;
  for (const std::string& topic : topics) {
    const Partition partition = {topic};
    ValueMaker make(arena, json_);
    Draft draft({.partition = &partition}, make, marker_, hides_);
    bool is_routed = true;
    for (size_t i = 0; i < steps_.size() && is_routed; ++i) {
      if (steps_[i]->routing() != Step::Routing::kNone) is_routed = ApplyStep(i, draft).ok();
    }
    if (is_routed) routed.emplace_back(draft.record().topic());
  }
  return routed;
}

}  // namespace oncesink::transform
