#include "idempotency/ledger/dead_letter.h"

#include "absl/strings/str_format.h"
#include "base/bytes.h"

namespace oncesink {
namespace {

void AppendNullable(std::optional<std::string_view> bytes, std::string& out) {
  AppendVarint(bytes ? 1 : 0, out);
  if (bytes) AppendSized(*bytes, out);
}

std::optional<std::string_view> ReadNullable(ByteReader& reader) {
  if (reader.Varint() == 0) return std::nullopt;
  return reader.Sized();
}

}  // namespace

std::string PackHeaders(absl::Span<const Header> headers) {
  std::string packed;
  for (const Header& header : headers) {
    AppendSized(header.name, packed);
    AppendNullable(header.value, packed);
  }
  return packed;
}

absl::StatusOr<std::vector<Header>> UnpackHeaders(std::string_view packed) {
  std::vector<Header> headers;
  ByteReader reader(packed);
  while (reader.has_more()) headers.push_back({reader.Sized(), ReadNullable(reader)});
  if (!reader.ok()) return NeedsOperator("a dead letter's headers are damaged");
  return headers;
}

std::optional<Header> DeadLetter::FindMendedHeader() const {
  const absl::StatusOr<std::vector<Header>> headers = UnpackHeaders(packed_headers);
  if (!headers.ok() || headers->empty() || headers->back().name != kMendedHeader)
    return std::nullopt;
  return headers->back();
}

std::string SortKey(const LetterRef& letter) {
  return absl::StrFormat("%s %010d %019d %s", letter.partition.topic, letter.partition.index,
                         std::to_underlying(letter.offset), letter.topic_id);
}

std::string PackLetter(const DeadLetter& letter) {
  std::string packed;
  AppendSized(letter.partition.topic, packed);
  AppendSignedVarint(letter.partition.index, packed);
  AppendSized(letter.topic_id, packed);
  AppendSignedVarint(std::to_underlying(letter.offset), packed);
  AppendSignedVarint(letter.timestamp_ms, packed);
  AppendNullable(letter.key, packed);
  AppendNullable(letter.value, packed);
  AppendSized(letter.packed_headers, packed);
  AppendNullable(letter.fingerprint.transform(&Fingerprint::view), packed);
  AppendSized(letter.reason, packed);
  AppendSignedVarint(letter.rejected_ms, packed);
  return packed;
}

absl::StatusOr<DeadLetter> UnpackLetter(std::string_view packed) {
  ByteReader reader(packed);
  // A braced list is evaluated in order.
  DeadLetter letter = {
      .partition = {std::string(reader.Sized()), static_cast<int32_t>(reader.SignedVarint())},
      .topic_id = std::string(reader.Sized()),
      .offset = Offset{reader.SignedVarint()},
      .timestamp_ms = reader.SignedVarint(),
      .key = std::optional<std::string>(ReadNullable(reader)),
      .value = std::optional<std::string>(ReadNullable(reader)),
      .packed_headers = std::string(reader.Sized()),
      .fingerprint = ReadNullable(reader).transform(Fingerprint::From),
      .reason = std::string(reader.Sized()),
      .rejected_ms = reader.SignedVarint(),
  };
  if (!reader.ok() || reader.has_more()) return NeedsOperator("a dead letter is damaged");
  return letter;
}

}  // namespace oncesink
