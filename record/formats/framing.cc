#include "record/formats/framing.h"

#include <ranges>
#include <utility>

#include "absl/strings/strip.h"

namespace oncesink {
namespace {

// A magic byte, and then a number or a GUID. Zero if the bytes do not start so.
size_t IdSize(std::string_view bytes) {
  if (bytes.starts_with('\0') && bytes.size() >= 5) return 5;
  if (bytes.starts_with('\1') && bytes.size() >= 17) return 17;
  return 0;
}

// The version 3, then 0 for plain or 5 for zlib, and then a UUID.
bool HasGluePrefix(std::string_view bytes) {
  return bytes.size() >= 18 && bytes[0] == 3 && (bytes[1] == 0 || bytes[1] == 5);
}

// A zero and an ID of eight bytes. Its first half would read as Confluent's ID 0, which no schema
// has.
bool HasApicurioPrefix(std::string_view bytes) {
  const size_t zeros = bytes.find_first_not_of('\0');
  return bytes.size() >= 9 && zeros >= 5 && zeros < 9;
}

}  // namespace

bool StartsWithSchemaId(std::string_view bytes) { return IdSize(bytes) > 0; }

std::optional<Frame> FindFrame(RecordPart part, std::string_view bytes,
                               absl::Span<const Header> headers) {
  const std::string_view name = part == RecordPart::kKey ? "__key_schema_id" : "__value_schema_id";
  for (const Header& header : std::views::reverse(headers)) {
    if (header.name != name) continue;
    const std::string_view value = header.value.value_or("");
    if (const size_t size = IdSize(value))
      return Frame{value.substr(0, size), bytes, value.substr(size)};
    break;
  }
  const size_t size = IdSize(bytes);
  // Apicurio's headers may have been passed on from another record, so a number is still tried.
  if (size == 0 ||
      FindForeignFraming(part, bytes, bytes[0] == 0 ? absl::Span<const Header>() : headers))
    return std::nullopt;
  return Frame{bytes.substr(0, size), bytes.substr(size)};
}

std::optional<ForeignFraming> FindForeignFraming(RecordPart part, std::string_view bytes,
                                                 absl::Span<const Header> headers) {
  using enum ForeignFraming::Kind;
  const std::string_view prefix = part == RecordPart::kKey ? "apicurio.key." : "apicurio.value.";
  bool names_schema = false;
  bool is_binary_avro = false;
  for (const Header& header : headers) {
    std::string_view name = header.name;
    if (!absl::ConsumePrefix(&name, prefix)) continue;
    if (name == "globalId" || name == "contentId" || name == "contentHash" || name == "artifactId")
      names_schema = true;
    if (name == "encoding") is_binary_avro = header.value == "BINARY";
  }
  if (names_schema) return ForeignFraming{kApicurioHeader, is_binary_avro};
  if (HasApicurioPrefix(bytes)) return ForeignFraming{kApicurioPrefix};
  if (HasGluePrefix(bytes)) return ForeignFraming{kGluePrefix};
  return std::nullopt;
}

std::string_view ForeignFraming::reason() const {
  switch (kind) {
    case Kind::kGluePrefix:
      return "it has AWS Glue Schema Registry's framing, and only Confluent's can be read; write "
             "it with Confluent's serializer or as plain JSON";
    case Kind::kApicurioPrefix:
      return "it has Apicurio's framing, with a schema ID of 8 bytes, and only Confluent's can be "
             "read; have the producer write a content ID of 4 bytes";
    case Kind::kApicurioHeader:
      return "it has Apicurio's framing, with the schema ID in a header, and only Confluent's can "
             "be read; have the producer write a content ID of 4 bytes, with "
             "apicurio.registry.headers.enabled=false";
  }
  std::unreachable();
}

}  // namespace oncesink
