#include "record/envelopes/cloudevents.h"

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/text.h"

namespace oncesink::cloudevents {
namespace {

constexpr std::string_view kPrefix = "ce_";

std::string_view ContentType(const Record& record) {
  std::string_view type;
  for (const Header& header : record.headers) {
    if (absl::EqualsIgnoreCase(header.name, "content-type")) type = header.value.value_or("");
  }
  return type;
}

bool HasAttributeHeaders(const Record& record) {
  return std::ranges::any_of(record.headers,
                             [](const Header& header) { return header.name.starts_with(kPrefix); });
}

Value AttributesInHeaders(const Record& record, Arena& arena) {
  std::vector<Value> attributes;
  for (const auto& [name, value] : record.headers) {
    if (name.starts_with(kPrefix) && value && IsUtf8(name))
      attributes.push_back(Value::StringOrBytes(*value).Named(name.substr(kPrefix.size())));
  }
  if (const std::string_view type = ContentType(record); !type.empty())
    attributes.push_back(Value::StringOrBytes(type).Named("datacontenttype"));
  return Value::Object(arena.CopyAll<Value>(attributes));
}

absl::StatusOr<Value> DataOf(const Value& event, Arena& arena, JsonParser& json) {
  const Value encoded = event.Field("data_base64");
  if (encoded.is_nullish())
    return event.Field("data").is_absent() ? Value::Null() : event.Field("data");
  std::string bytes;
  if (encoded.kind() != Value::Kind::kString || !absl::Base64Unescape(encoded.text(), &bytes))
    return BadData("data_base64 is not base64");
  const bool is_json = absl::StrContainsIgnoreCase(event.Field("datacontenttype").text(), "json");
  return is_json ? json.Parse(arena.Copy(bytes), arena) : Value::Bytes(arena.Copy(bytes));
}

}  // namespace

// Many producers leave out the content type of a structured event.
bool IsStructured(const Record& record) {
  return absl::StartsWithIgnoreCase(ContentType(record), "application/cloudevents") ||
         !HasAttributeHeaders(record);
}

bool HasOtherData(const Record& record) {
  const std::string_view type = ContentType(record);
  return !IsStructured(record) && !type.empty() && !absl::StrContainsIgnoreCase(type, "json");
}

absl::Status Open(Record& record, Arena& arena, JsonParser& json) {
  const bool is_structured = IsStructured(record);
  if (is_structured && record.is_tombstone()) return absl::OkStatus();
  const Value data = std::exchange(record.value, {});
  const Value event = is_structured ? data : AttributesInHeaders(record, arena);
  const Value identity[] = {event.Field("source"), event.Field("id")};
  if (std::ranges::any_of(
          identity, [](const Value& part) { return part.is_nullish() || part.text().empty(); }))
    return BadData(
        "not one CloudEvent, which has an id and a source: in the value, or as the headers ce_id "
        "and ce_source");
  record.envelope =
      &(arena.Make<Envelope>(1)[0] = {.fields = event,
                                      .identity = Value::Array(arena.CopyAll<Value>(identity))});
  record.is_verbatim &= !is_structured;
  ASSIGN_OR_RETURN(record.value, is_structured ? DataOf(event, arena, json) : data);
  return absl::OkStatus();
}

}  // namespace oncesink::cloudevents
