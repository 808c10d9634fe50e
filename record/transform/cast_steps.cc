// The step that changes a value's type, exactly or not at all.

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "record/decimal.h"
#include "record/transform/step.h"

namespace oncesink::transform {
namespace {

enum class CastType { kInteger, kNumber, kString, kBoolean };

// An exponent could otherwise ask for any number of zeros.
constexpr int64_t kMostDigits = 1000;

// Returns the text of a number, of a string or of a boolean as 1 or 0. Others have none.
std::string_view NumberText(const Value& value) {
  if (value.kind() == Value::Kind::kBool) return value.text() == "true" ? "1" : "0";
  const bool has_digits =
      value.kind() == Value::Kind::kNumber ||
      (value.kind() == Value::Kind::kString && value.type() != DeclaredType::kBits);
  return has_digits ? absl::StripAsciiWhitespace(value.text()) : "";
}

absl::StatusOr<Value> ToInteger(const Value& value, Draft& draft) {
  if (const std::optional<int64_t> small = ParseInt64(NumberText(value)))
    return draft.make().Integer(*small, {DeclaredType::kInt64});
  const std::optional<Decimal> number = Decimal::Parse(NumberText(value));
  if (!number || number->scale() > 0) return BadData(draft.Show(value), " is not a whole number");
  if (number->whole_digits() > kMostDigits)
    return BadData(draft.Show(value), " has more than ", kMostDigits, " digits");
  ASSIGN_OR_RETURN(const std::string_view digits,
                   draft.Keep(absl::StrCat(number->negative ? "-" : "", number->digits,
                                           std::string(number->exponent, '0'))));
  return Value::Number(digits).As(DeclaredType::kDecimal);
}

// Spells "+007.50" and ".5" as JSON does, and keeps the zeros that show a scale.
std::string AsJsonNumber(std::string_view text) {
  const bool is_negative = absl::ConsumePrefix(&text, "-");
  absl::ConsumePrefix(&text, "+");
  std::string_view digits = text.substr(0, text.find_first_of("eE"));
  const std::string_view exponent = text.substr(digits.size());
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  const bool lacks_whole = digits.empty() || digits[0] == '.';
  return absl::StrCat(is_negative ? "-" : "", lacks_whole ? "0" : "",
                      absl::StripSuffix(digits, "."), exponent);
}

absl::StatusOr<Value> ToNumber(const Value& value, Draft& draft) {
  // Its text is a number's, or says that it is infinite.
  if (value.type() == DeclaredType::kFloat || value.type() == DeclaredType::kDouble) return value;
  std::string_view text = NumberText(value);
  if (!IsJsonNumber(text)) {
    if (!Decimal::Parse(text)) return BadData(draft.Show(value), " is not a number");
    ASSIGN_OR_RETURN(text, draft.Keep(AsJsonNumber(text)));
  }
  return Value::Number(text).As(DeclaredType::kDecimal);
}

absl::StatusOr<Value> ToString(const Value& value, Draft& draft) {
  std::string_view text = value.text();
  if (value.is_container()) {
    std::string json;
    AppendJson(value, json);
    ASSIGN_OR_RETURN(text, draft.Keep(json));
  }
  if (value.kind() == Value::Kind::kBytes && !IsUtf8(text))
    return BadData("its bytes are not valid UTF-8");
  return Value::String(text).As(DeclaredType::kText);
}

absl::StatusOr<Value> ToBoolean(const Value& value, Draft& draft) {
  const std::string_view text = NumberText(value);
  bool truth = false;
  const std::optional<int64_t> number = ParseInt64(text);
  if (number == 0 || number == 1) {
    truth = number == 1;
  } else if (text.empty() || !absl::SimpleAtob(text, &truth)) {
    return BadData(draft.Show(value), " is not true or false");
  }
  return Value::Bool(truth).As(DeclaredType::kBool);
}

class CastStep final : public Step {
 public:
  void Declare(config::Options& options) override {
    options.Add("fields", fields_,
                ByFieldType(config::Choice<CastType>({"integer", "number", "string", "boolean"})),
                config::Required(), "A value that would lose anything rejects the record.");
  }

  absl::Status Apply(Draft& draft) override {
    constexpr std::array kCasts = {
        std::pair{DeclaredType::kInt64, &ToInteger}, std::pair{DeclaredType::kDecimal, &ToNumber},
        std::pair{DeclaredType::kText, &ToString}, std::pair{DeclaredType::kBool, &ToBoolean}};
    for (const auto& [field, type] : fields_) {
      const auto& [declared, cast] = kCasts.at(std::to_underlying(type));
      RETURN_IF_ERROR(
          Convert(draft, field, declared, [&](const Value& value) { return cast(value, draft); }));
    }
    return absl::OkStatus();
  }

  std::vector<Selector> Targets() const override { return FieldsOf(fields_); }

  std::vector<Alteration> Alterations() const override {
    std::vector<Alteration> all;
    all.reserve(fields_.size());
    for (const auto& [field, type] : fields_)
      all.push_back({PathOf(field), absl::StrCat("cast ", type)});
    return all;
  }

 private:
  ByField<CastType> fields_;
};

}  // namespace

std::vector<StepKind> CastSteps() {
  return {KindOf<CastStep>("cast", "Changes the types of fields.")};
}

}  // namespace oncesink::transform
