#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "base/arena.h"
#include "record/declared_type.h"

namespace oncesink {

// What a number counts, where it is a time since 1970 or since midnight.
enum class TimeUnit : uint8_t { kSeconds, kMillis, kMicros, kNanos, kDays, kNone };

// A decoded key or value, or a part of one, whatever its format was. It owns no memory.
class Value {
 public:
  enum class Kind : uint8_t { kAbsent, kNull, kBool, kNumber, kString, kBytes, kArray, kObject };

  Value() = default;

  static Value Null() { return {Kind::kNull, "null"}; }
  static Value Bool(bool value) { return {Kind::kBool, value ? "true" : "false"}; }
  // Numbers stay text, in JSON's grammar, so that no digit is lost.
  static Value Number(std::string_view text, TimeUnit unit = TimeUnit::kNone) {
    Value number(Kind::kNumber, text);
    number.unit_ = unit;
    return number;
  }
  static Value String(std::string_view utf8) { return {Kind::kString, utf8}; }
  static Value Bytes(std::string_view bytes) { return {Kind::kBytes, bytes}; }
  static Value StringOrBytes(std::string_view bytes);
  static Value Array(absl::Span<const Value> items) { return {Kind::kArray, items}; }
  static Value Object(absl::Span<const Value> fields) { return {Kind::kObject, fields}; }

  // Makes a JSON document that a schema has as a string. It keeps its text, and an object or array
  // can be selected from too.
  static Value Json(std::string_view text, const Value& parsed, Arena& arena);

  Value As(DeclaredType type) const {
    Value typed = *this;
    typed.type_ = type;
    return typed;
  }
  // Marks a number above 2^63 that was sent as the negative one with the same bits. IDs keep that
  // text.
  Value SentAsSigned() const {
    Value marked = *this;
    marked.was_sent_as_signed_ = true;
    return marked;
  }
  // Returns the same value as a field of an object.
  Value Named(std::string_view name) const {
    Value field = *this;
    field.name_ = name.data();
    field.name_size_ = static_cast<uint32_t>(name.size());
    return field;
  }

  Kind kind() const { return kind_; }
  DeclaredType type() const { return type_; }
  TimeUnit unit() const { return unit_; }
  bool was_sent_as_signed() const { return was_sent_as_signed_; }
  bool is_absent() const { return kind_ == Kind::kAbsent; }
  bool is_nullish() const { return kind_ <= Kind::kNull; }
  bool is_container() const { return kind_ >= Kind::kArray; }

  std::string_view name() const { return {name_, name_size_}; }
  // Returns a scalar's text; empty for a container.
  std::string_view text() const {
    return is_container() ? "" : std::string_view(static_cast<const char*>(data_), size_);
  }
  // Returns a container's parts; empty for a scalar.
  absl::Span<const Value> children() const {
    if (!is_container()) return {};
    return {static_cast<const Value*>(data_), size_};
  }

  // Returns the text of what Json made, and otherwise empty.
  std::string_view json_text() const;

  // These return an absent value where there is none. Of a repeated field, the last counts.
  Value Field(std::string_view name) const;
  Value Item(size_t index) const;

 private:
  Value(Kind kind, std::string_view text)
      : data_(text.data()), size_(static_cast<uint32_t>(text.size())), kind_(kind) {}
  Value(Kind kind, absl::Span<const Value> children)
      : data_(children.data()), size_(static_cast<uint32_t>(children.size())), kind_(kind) {}

  const char* name_ = nullptr;
  const void* data_ = nullptr;
  uint32_t name_size_ = 0;
  uint32_t size_ = 0;
  Kind kind_ = Kind::kAbsent;
  TimeUnit unit_ = TimeUnit::kNone;
  DeclaredType type_ = DeclaredType::kNone;
  bool was_sent_as_signed_ = false;
};

// Returns whether it is text that begins as a JSON object or array does.
bool LooksLikeDocument(const Value& value);

// Appends compact JSON. Bytes become base64.
void AppendJson(const Value& value, std::string& out);

// Appends a scalar's text, or a container's JSON.
void AppendText(const Value& value, std::string& out);

// Returns a short description for an error message.
std::string Describe(const Value& value);

}  // namespace oncesink
