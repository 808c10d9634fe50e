// The step that turns a time from one form into another.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/civil.h"
#include "record/decimal.h"
#include "record/transform/step.h"
#include "record/transform/time_form.h"

namespace oncesink::transform {
namespace {

config::Type<TimeForm> FormType() {
  return config::Plain(config::Parsed<TimeForm>({"form"}, TimeForm::Parse));
}

// A pattern may have commas, so only a list is several.
config::Type<std::vector<TimeForm>> FormsType() {
  const config::Type<std::vector<TimeForm>> list = config::ListOf(FormType());
  config::Shape shape = list.shape;
  shape.name = "form, or a list of two";
  shape.exposure.is_list = false;
  return {shape, [list](const config::Field& field) {
            if (field.node().is_container()) return list.parse(field);
            return FormType().parse(field).transform(
                [](const TimeForm& form) { return std::vector{form}; });
          }};
}

class TimeStep final : public Step {
 public:
  void Declare(config::Options& options) override {
    options.Add("fields", fields_, config::ListOf(FieldType()), config::Required(),
                "A null stays null.");
    options.Add("from", from_, FormsType(), config::Default("iso"),
                "`s`, `ms`, `us`, `ns`, `days`, `iso` or a `strftime` pattern. A list has a unit "
                "for numbers, and a form for text.");
    options.Add("to", to_, FormType(), config::Default("iso"),
                "One of those, or `date` or `time_of_day`.");
    options.Add("zone", zone_, config::Plain(config::Parsed<absl::TimeZone>({"text"}, ParseZone)),
                config::Unset(),
                "The zone of times that are written without one, and in which dates and patterns "
                "are written.");
  }

  void Check(const config::Options& options) override {
    for (const TimeForm& form : from_) {
      if (const absl::Status status = form.CheckReadable(); !status.ok())
        options.Fail("from", status.message());
      std::optional<TimeForm>& own = form.kind == TimeForm::Kind::kUnit ? for_numbers_ : for_text_;
      if (std::exchange(own, form))
        options.Fail("from", "a list has one unit, and one form for text");
    }
  }

  absl::Status Apply(Draft& draft) override {
    for (const Selector& field : fields_) {
      RETURN_IF_ERROR(Convert(draft, field, to_.type(),
                              [&](const Value& value) { return Rewrite(value, draft); }));
    }
    return absl::OkStatus();
  }

  std::vector<Selector> Targets() const override { return fields_; }
  std::vector<Alteration> Alterations() const override {
    const auto text_of = [](std::string* out, const TimeForm& form) { *out += form.text; };
    return AlterationsOf(fields_, absl::StrCat("time ", absl::StrJoin(from_, "|", text_of), ">",
                                               to_.text, zone_ ? zone_->name() : ""));
  }

 private:
  // What a schema or Kafka says of a value counts for more than `from`.
  TimeForm FormOf(const Value& value) const {
    using enum DeclaredType;
    if (value.unit() != TimeUnit::kNone) return {TimeForm::Kind::kUnit, value.unit()};
    if (value.type() == kDate || value.type() == kTimestamp || value.type() == kInstant) return {};
    // Up to eight digits could be a date in ISO 8601.
    const bool is_number = value.kind() == Value::Kind::kNumber ||
                           (for_text_ && for_text_->kind == TimeForm::Kind::kIso &&
                            value.text().size() > 8 && IsJsonNumber(value.text()));
    return for_numbers_ && (is_number || !for_text_) ? *for_numbers_ : *for_text_;
  }

  absl::StatusOr<Value> Rewrite(const Value& value, Draft& draft) const {
    ASSIGN_OR_RETURN(Time time, FormOf(value).Read(value, draft));
    // A schema's timestamp with no zone counts from 1970 as UTC does.
    if (value.type() == DeclaredType::kTimestamp && !zone_ && to_.kind != TimeForm::Kind::kIso)
      time.kind = Time::Kind::kInstant;
    return to_.Write(time, zone_, draft);
  }

  std::vector<Selector> fields_;
  std::vector<TimeForm> from_;
  std::optional<TimeForm> for_numbers_;
  std::optional<TimeForm> for_text_;
  TimeForm to_;
  std::optional<absl::TimeZone> zone_;
};

}  // namespace

std::vector<StepKind> TimeSteps() {
  return {KindOf<TimeStep>("time", "Turns times from one form into another.")};
}

}  // namespace oncesink::transform
