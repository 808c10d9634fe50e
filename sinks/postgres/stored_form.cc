#include "sinks/postgres/stored_form.h"

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "sinks/effect.h"
#include "sinks/postgres/codec.h"

namespace oncesink::postgres_sink {
namespace {

namespace oid = postgres::oid;

// A numeric's binary form: a count, a weight, a sign and a scale, and then groups of four digits.
struct BinaryNumeric {
  explicit BinaryNumeric(std::string_view bytes)
      : weight(LoadBigEndian<int16_t>(bytes.data() + 2)),
        sign(LoadBigEndian<uint16_t>(bytes.data() + 4)),
        groups(bytes.substr(8)) {
    constexpr std::string_view kZeros("\0\0", 2);
    for (; groups.starts_with(kZeros); --weight) groups.remove_prefix(2);
    while (groups.ends_with(kZeros)) groups.remove_suffix(2);
    if (groups.empty()) weight = 0;
    if (groups.empty() && is_finite()) sign = 0;
  }
  bool is_finite() const { return sign < 0xC000; }

  int weight;
  uint16_t sign;
  std::string_view groups;
};

}  // namespace

bool NeedsServerForm(const SqlType& type) {
  return !HasBinaryForm(type) || type.oid == oid::kJsonb;
}

std::string SelectStored(std::string_view value, const SqlType& type) {
  return absl::StrCat(value, NeedsServerForm(type) ? "::text" : "");
}

std::string_view Comparable(std::string_view bytes, const SqlType& type, std::string& scratch) {
  if (type.oid == oid::kBpchar) return bytes.substr(0, bytes.find_last_not_of(' ') + 1);
  if (type.oid != oid::kNumeric) return bytes;
  const BinaryNumeric number(bytes);
  scratch.clear();
  AppendBigEndian(number.weight, scratch);
  AppendBigEndian(number.sign, scratch);
  return scratch += number.groups;
}

std::optional<std::string> AsVersion(std::string_view bytes, const SqlType& type) {
  std::string version(bytes);
  switch (type.oid) {
    case oid::kInt2:
    case oid::kInt4:
    case oid::kInt8:
    case oid::kDate:
    case oid::kTimestamp:
    case oid::kTimestampTz:
      version[0] = static_cast<char>(version[0] ^ 0x80);
      return version;
    case oid::kNumeric: {
      const BinaryNumeric number(bytes);
      if (!number.is_finite()) return std::nullopt;
      return VersionOfNumber(number.sign != 0, number.weight, number.groups);
    }
    default:
      return std::nullopt;
  }
}

absl::Status ServerForms::Ask() {
  for (auto& [column, forms] : forms_) {
    std::vector<Forms::value_type*> values;
    for (Forms::value_type& entry : forms) values.push_back(&entry);
    RETURN_IF_ERROR(AskAbout(*column, values));
  }
  return absl::OkStatus();
}

// One bad value fails the query, so the halves are then asked about apart.
absl::Status ServerForms::AskAbout(const Column& column,
                                   absl::Span<Forms::value_type* const> values) {
  // The binary form of jsonb is a version byte and then the text.
  const size_t skipped = column.type.oid == oid::kJsonb ? 1 : 0;
  const std::string list = absl::StrJoin(values, ",", [&](std::string* out, const auto* entry) {
    *out += postgres::QuoteText(entry->first.substr(skipped));
  });
  size_t answered = 0;
  absl::Status status = snapshot_.TryQuery(
      absl::Substitute("SELECT sent::$0::text FROM unnest(ARRAY[$1]::text[]) sent",
                       column.declared_type, list),
      [&](const postgres::Rows& rows) {
        for (int i = 0; i < rows.rows(); ++i) values[answered++]->second = rows.String(i, 0);
        return absl::OkStatus();
      });
  if (!IsBadData(status)) return status;
  values.remove_prefix(answered);
  if (values.size() == 1) return absl::OkStatus();
  RETURN_IF_ERROR(AskAbout(column, values.first(values.size() / 2)));
  return AskAbout(column, values.subspan(values.size() / 2));
}

}  // namespace oncesink::postgres_sink
