#include "record/envelopes/unavailable.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/civil_time.h"
#include "base/text.h"
#include "openssl/evp.h"

namespace oncesink {
namespace {

// As Java's UUID.nameUUIDFromBytes makes it.
std::string NameBasedUuid(std::string_view name) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  EVP_Digest(name.data(), name.size(), digest.data(), nullptr, EVP_md5(), nullptr);
  digest[6] = (digest[6] & 0x0F) | 0x30;
  digest[8] = (digest[8] & 0x3F) | 0x80;
  return UuidText({reinterpret_cast<const char*>(digest.data()), 16});
}

// An array of integers gets one for each byte, and an array of dates gets those as days.
bool IsCodeOf(const Value& item, char byte) {
  const int code = static_cast<signed char>(byte);  // NOLINT(bugprone-signed-char-misuse)
  if (item.kind() == Value::Kind::kNumber) return item.text() == absl::AlphaNum(code).Piece();
  return item.text() == absl::FormatCivilTime(absl::CivilDay(1970, 1, 1) + code);
}

}  // namespace

UnavailableMarker::UnavailableMarker(const std::string& marker, bool is_hex)
    : marker_(marker), uuid_(NameBasedUuid(marker)) {
  const Value text = Value::String(marker_).Named(marker_);
  std::string hstore;
  AppendJson(Value::Object({&text, 1}), hstore);
  spellings_ = {marker, absl::Base64Escape(marker), hstore};
  if (is_hex) spellings_.push_back(absl::BytesToHexString(marker));
}

bool UnavailableMarker::IsMarkerText(std::string_view text) const {
  return text.size() >= marker_.size() && std::ranges::contains(spellings_, text);
}

bool UnavailableMarker::IsMarkerCodes(absl::Span<const Value> items) const {
  return std::ranges::equal(items, marker_, IsCodeOf);
}

bool UnavailableMarker::Matches(const Value& column) const {
  if (column.kind() < Value::Kind::kString || marker_.empty()) return false;
  if (!column.is_container()) {
    // A JSON column may have the marker as a JSON string.
    const std::string_view json = column.json_text();
    return IsMarkerText(json.starts_with('"') ? json.substr(1, json.size() - 2) : column.text());
  }
  const absl::Span<const Value> parts = column.children();
  if (column.kind() == Value::Kind::kObject)
    return parts.size() == 1 && parts[0].name() == marker_ && parts[0].text() == marker_;
  if (parts.size() == 1 && parts[0].kind() >= Value::Kind::kString)
    return IsMarkerText(parts[0].text()) || parts[0].text() == uuid_;
  return IsMarkerCodes(parts);
}

bool UnavailableMarker::IsIn(const Value& row) const {
  if (row.kind() != Value::Kind::kObject) return false;
  // Every record is asked, and nearly all of its values can be told by their size.
  return std::ranges::any_of(row.children(), [this](const Value& column) {
    const bool may_match =
        column.is_container() || column.type() == DeclaredType::kJson ||
        std::ranges::contains(spellings_, column.text().size(), &std::string::size);
    return may_match && Matches(column);
  });
}

UnavailableMarker::Row UnavailableMarker::Split(const Value& row, Arena& arena) const {
  if (!IsIn(row)) return {row};
  const auto matches = [this](const Value& column) { return Matches(column); };
  const absl::Span<Value> columns = arena.CopyAll(row.children());
  const size_t known =
      std::ranges::stable_partition(columns, std::not_fn(matches)).begin() - columns.begin();
  return {Value::Object(columns.first(known)), Value::Object(columns.subspan(known))};
}

}  // namespace oncesink
