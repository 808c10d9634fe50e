#include "sinks/lake/layout.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/regex.h"
#include "base/text.h"

namespace oncesink::lake {
namespace {

// They are by Field::Kind.
constexpr std::array<std::string_view, 19> kTypeNames = {
    "boolean", "byte",   "short",  "int",       "long",        "float",  "double",
    "decimal", "date",   "time",   "timestamp", "timestamptz", "string", "uuid",
    "fixed",   "binary", "struct", "list",      "map"};

}  // namespace

absl::StatusOr<PartitionField> PartitionField::Parse(std::string_view text) {
  const auto wrong = [&] {
    return BadData(Quoted(text),
                   " is none of COLUMN, year(COLUMN), month(COLUMN), day(COLUMN), hour(COLUMN), "
                   "bucket(N, COLUMN) and truncate(N, COLUMN)");
  };
  std::string_view rest = absl::StripAsciiWhitespace(text);
  const size_t bracket = rest.find('(');
  if (rest.empty()) return wrong();
  if (bracket == std::string_view::npos) return PartitionField{.source = {std::string(rest)}};

  // Spark writes days(at).
  const std::string word =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(rest.substr(0, bracket)));
  const auto* known = std::ranges::find(kTransformNames, absl::StripSuffix(word, "s"));
  rest.remove_prefix(bracket + 1);
  if (known >= &kTransformNames.back() || !absl::ConsumeSuffix(&rest, ")")) return wrong();
  PartitionField field = {static_cast<Transform>(known - kTransformNames.begin())};
  std::vector<std::string> arguments = absl::StrSplit(rest, ',');
  for (std::string& argument : arguments) absl::StripAsciiWhitespace(&argument);
  if (field.transform == Transform::kBucket || field.transform == Transform::kTruncate) {
    if (arguments.size() != 2) return wrong();
    // Trino has the number last.
    if (!absl::SimpleAtoi(arguments[0], &field.parameter)) std::swap(arguments[0], arguments[1]);
    if (!absl::SimpleAtoi(arguments[0], &field.parameter) || field.parameter < 1) return wrong();
    arguments.erase(arguments.begin());
  }
  if (arguments.size() != 1 || arguments[0].empty()) return wrong();
  field.source = std::move(arguments);
  return field;
}

std::string PartitionField::text() const {
  std::string column = absl::StrJoin(source, ".");
  if (transform == Transform::kIdentity) return column;
  return absl::StrCat(kTransformNames.at(std::to_underlying(transform)), "(",
                      parameter > 0 ? absl::StrCat(parameter, ", ") : "", column, ")");
}

const Field* Layout::Find(const std::vector<std::string>& path) const {
  const Field* field = &schema;
  for (const std::string& name : path) {
    const auto part = std::ranges::find(field->parts, name, &Field::name);
    if (field->is_repeated() || part == field->parts.end()) return nullptr;
    field = &*part;
  }
  return field;
}

std::string TypeText(const Field& field) {
  const std::string_view name = kTypeNames.at(std::to_underlying(field.kind));
  if (field.kind == Field::Kind::kDecimal)
    return absl::StrCat(name, "(", field.size, ",", field.scale, ")");
  if (field.kind == Field::Kind::kFixed) return absl::StrCat(name, "[", field.size, "]");
  if (!field.is_repeated()) return std::string(name);
  const auto append = [](std::string* out, const Field& part) { *out += TypeText(part); };
  return absl::StrCat(name, "<", absl::StrJoin(field.parts, ", ", append), ">");
}

bool ParseTypeText(std::string_view text, Field& field) {
  static const Regex kDecimal = *Regex::Parse(R"(decimal\( *(\d{1,2}) *, *(\d{1,2}) *\))");
  static const Regex kFixed = *Regex::Parse(R"(fixed\[ *([1-9]\d{0,6}) *\])");
  if (const auto numbers = kDecimal.GroupsIn(text)) {
    field.kind = Field::Kind::kDecimal;
    return absl::SimpleAtoi((*numbers)[1], &field.size) &&
           absl::SimpleAtoi((*numbers)[2], &field.scale) && field.size >= 1 && field.size <= 38 &&
           field.scale <= field.size;
  }
  if (const auto numbers = kFixed.GroupsIn(text)) {
    field.kind = Field::Kind::kFixed;
    return absl::SimpleAtoi((*numbers)[1], &field.size);
  }
  const auto* known = std::ranges::find(kTypeNames, text);
  if (known == kTypeNames.end() || text == "decimal" || text == "fixed") return false;
  field.kind = static_cast<Field::Kind>(known - kTypeNames.begin());
  return field.is_leaf();
}

}  // namespace oncesink::lake
