#include "idempotency/ledger/dead_letter.h"

#include "base/bytes.h"

namespace oncesink {

std::string PackHeaders(absl::Span<const Header> headers) {
  std::string packed;
  for (const Header& header : headers) {
    AppendSized(header.name, packed);
    AppendVarint(header.value ? 1 : 0, packed);
    if (header.value) AppendSized(*header.value, packed);
  }
  return packed;
}

absl::StatusOr<std::vector<Header>> UnpackHeaders(std::string_view packed) {
  std::vector<Header> headers;
  ByteReader reader(packed);
  while (reader.has_more()) {
    Header& header = headers.emplace_back(reader.Sized());
    if (reader.Varint() != 0) header.value = reader.Sized();
  }
  if (!reader.ok()) return NeedsOperator("a dead letter's headers are damaged");
  return headers;
}

}  // namespace oncesink
