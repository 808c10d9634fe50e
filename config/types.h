#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "config/exposure.h"
#include "config/field.h"
#include "config/reference.h"

namespace oncesink::config {

// What the reference, the JSON Schema and the API say about a kind of value.
struct Shape {
  std::string name;
  std::string schema = R"({"type": "string"})";
  // An object whose keys are not ours to check, so that "key.a.b" is its member "a.b".
  bool open = false;
  // Elsewhere null stands for "not set".
  bool takes_null = false;
  Exposure exposure;
};

// A kind of value. `parse` reports to the field whenever it returns nothing.
template <typename T>
struct Type {
  Shape shape;
  std::function<std::optional<T>(const Field&)> parse;
};

// The same type, shown in that way. A type that declares nothing is hidden.
template <typename T>
Type<T> Exposed(Exposure exposure, Type<T> type) {
  type.shape.exposure = std::move(exposure);
  return type;
}

template <typename T>
Type<T> Plain(Type<T> type) {
  type.shape.exposure.visibility = Visibility::kPlain;
  return type;
}

template <typename T>
Type<T> Secret(Type<T> type) {
  return Exposed({Visibility::kSecret}, std::move(type));
}

// A type that is written as one string.
template <typename T>
Type<T> Parsed(Shape shape, std::function<absl::StatusOr<T>(std::string_view)> parse) {
  return {std::move(shape), [parse = std::move(parse)](const Field& field) -> std::optional<T> {
            const std::optional<std::string> text = field.Text();
            if (!text) return std::nullopt;
            absl::StatusOr<T> value = parse(*text);
            if (!value.ok()) return field.Fail(value.status().message());
            return *std::move(value);
          }};
}

absl::StatusOr<absl::Duration> ParseDuration(std::string_view written, absl::Duration least,
                                             absl::Duration most);

// These are plain, except for the two that are deferred.
Type<std::string> Text();
// It names a file or folder on the worker's machine.
Type<std::string> Path();
// It takes letters, digits, '.', '_' and '-', as in a topic's name.
Type<std::string> Name();
absl::Status CheckName(std::string_view text);
// The caller must wrap it in Plain or Secret.
Type<Deferred> DeferredText();
// It is an address. `check` sees the resolved text, and must not repeat it: a URL may hold a
// password.
Type<Deferred> DeferredUrl(absl::Status (*check)(std::string_view));
Type<bool> Boolean();
Type<int64_t> Integer(int64_t least, int64_t most);
Type<absl::Duration> Duration(absl::Duration least, absl::Duration most);
Type<absl::Duration> DurationOrForever(absl::Duration least);
Type<int64_t> Size(int64_t least, int64_t most);

// It gives the place of a word in `names`, in any letter case.
Type<size_t> Word(std::vector<std::string> names);

// `names` are the enum's values, in order.
template <typename Enum>
Type<Enum> Choice(std::vector<std::string> names) {
  Type<size_t> word = Word(std::move(names));
  return {word.shape, [word](const Field& field) {
            return word.parse(field).transform([](size_t i) { return static_cast<Enum>(i); });
          }};
}

namespace internal {
Shape ListShape(const Shape& item);
Shape MapShape(const Shape& value);
bool ForEachItem(const Field& list, const std::function<bool(const Field&)>& visit);
bool ForEachMember(const Field& map,
                   const std::function<bool(const std::string&, const Field&)>& visit);
}  // namespace internal

// It takes one item or more: a list, a single item, "a,b", or a list's JSON in a string.
template <typename T>
Type<std::vector<T>> ListOf(Type<T> item) {
  return {internal::ListShape(item.shape), [item](const Field& field) {
            std::optional<std::vector<T>> items(std::in_place);
            const bool ok = internal::ForEachItem(field, [&](const Field& element) {
              std::optional<T> value = item.parse(element);
              if (!value) return false;
              items->push_back(*std::move(value));
              return true;
            });
            if (!ok) items.reset();
            return items;
          }};
}

template <typename T>
using Map = std::map<std::string, T, std::less<>>;

template <typename T>
Type<Map<T>> MapOf(Type<T> type) {
  return {internal::MapShape(type.shape), [type](const Field& field) {
            std::optional<Map<T>> map(std::in_place);
            const bool ok =
                internal::ForEachMember(field, [&](const std::string& key, const Field& member) {
                  std::optional<T> value = type.parse(member);
                  if (!value) return false;
                  map->emplace(key, *std::move(value));
                  return true;
                });
            if (!ok) map.reset();
            return map;
          }};
}

}  // namespace oncesink::config
