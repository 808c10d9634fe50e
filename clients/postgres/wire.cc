#include "clients/postgres/wire.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/bytes.h"

namespace oncesink::postgres {
namespace {
constexpr size_t kLengthAt = 12;
}  // namespace

Array::Array(Oid element) {
  // Dimensions, a flag that the server ignores, the element type, the length, the lower bound.
  for (const uint32_t word : {1U, 0U, element, 0U, 1U}) AppendBigEndian(word, bytes_);
}

void Array::Add(std::optional<std::string_view> element) {
  ++size_;
  AppendBigEndian(element ? static_cast<int32_t>(element->size()) : -1, bytes_);
  if (element) bytes_ += *element;
}

void Array::AddInt(int64_t element) {
  ++size_;
  AppendBigEndian<int32_t>(sizeof element, bytes_);
  AppendBigEndian(element, bytes_);
}

Param Array::Finish() && {
  StoreBigEndian(size_, bytes_.data() + kLengthAt);
  return {std::move(bytes_), true};
}

int64_t Result::rows_affected() const {
  int64_t count = 0;
  return absl::SimpleAtoi(PQcmdTuples(get()), &count) ? count : -1;
}

std::optional<std::string_view> Result::NullableBytes(int row, int column) const {
  if (PQgetisnull(get(), row, column) != 0) return std::nullopt;
  return std::string_view(PQgetvalue(get(), row, column), PQgetlength(get(), row, column));
}

int64_t Rows::Int(int row, int column) const {
  const std::string_view bytes = Bytes(row, column);
  switch (bytes.size()) {
    case 1:
      return LoadBigEndian<uint8_t>(bytes.data());
    case 2:
      return LoadBigEndian<int16_t>(bytes.data());
    case 4:
      return LoadBigEndian<int32_t>(bytes.data());
    case 8:
      return LoadBigEndian<int64_t>(bytes.data());
    default:
      return 0;
  }
}

std::vector<Oid> Result::ParameterTypes() const {
  std::vector<Oid> types(PQnparams(get()));
  for (size_t i = 0; i < types.size(); ++i) types[i] = PQparamtype(get(), static_cast<int>(i));
  return types;
}

// With the E, backslashes mean the same whatever standard_conforming_strings says.
std::string QuoteText(std::string_view text) {
  return absl::StrCat("E'", absl::StrReplaceAll(text, {{"'", "''"}, {"\\", "\\\\"}}), "'");
}

std::string TextArray(absl::Span<const std::string> texts) {
  const auto quote = [](std::string* out, std::string_view text) { *out += QuoteText(text); };
  return absl::StrCat("ARRAY[", absl::StrJoin(texts, ",", quote), "]::text[]");
}

std::string QuoteName(std::string_view name) {
  return absl::StrCat("\"", absl::StrReplaceAll(name, {{"\"", "\"\""}}), "\"");
}

}  // namespace oncesink::postgres
