// JSON as both formats' metadata needs it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "record/decimal.h"
#include "record/json.h"

namespace oncesink::lake {

// A parsed text, with the memory that its values point into.
class Document {
 public:
  // The values of the last call are gone.
  absl::StatusOr<Value> Parse(std::string_view text) {
    arena_.Clear();
    return parser_.Parse(arena_.Copy(text), arena_);
  }

 private:
  // A snapshot of Iceberg's is about 30 values, and a table may keep a year's.
  static constexpr size_t kMostValues = 20'000'000;

  Arena arena_;
  JsonParser parser_{kMostValues};
};

inline std::optional<int64_t> IntegerIn(const Value& object, std::string_view name) {
  return ParseInt64(object.Field(name).text());
}

// Returns nothing for null too.
inline std::string_view TextIn(const Value& object, std::string_view name) {
  const Value member = object.Field(name);
  return member.is_nullish() ? "" : member.text();
}

inline std::string JsonOf(const Value& value) {
  std::string json;
  AppendJson(value.is_absent() ? Value::Null() : value, json);
  return json;
}
inline std::string JsonText(std::string_view text) { return JsonOf(Value::String(text)); }
inline std::string JsonList(const std::vector<std::string>& items) {
  return absl::StrCat("[", absl::StrJoin(items, ","), "]");
}

// Writes an object, member by member.
class JsonObject {
 public:
  JsonObject& Json(std::string_view name, std::string_view json) {
    absl::StrAppend(&members_, members_.empty() ? "" : ",", JsonText(name), ":", json);
    return *this;
  }
  JsonObject& Text(std::string_view name, std::string_view text) {
    return Json(name, JsonText(text));
  }
  JsonObject& Number(std::string_view name, int64_t number) {
    return Json(name, absl::StrCat(number));
  }
  JsonObject& Bool(std::string_view name, bool truth) {
    return Json(name, truth ? "true" : "false");
  }

  bool empty() const { return members_.empty(); }
  std::string text() const { return absl::StrCat("{", members_, "}"); }

 private:
  std::string members_;
};

}  // namespace oncesink::lake
