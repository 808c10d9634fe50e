#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/types.h"

namespace oncesink::config {

// What happens when an option is left out.
struct IfAbsent {
  enum class Kind { kRequired, kDefault, kUnset };
  Kind kind;
  std::string text;
};

// In a section such as "dedup.id", it is required only once the section is there.
inline IfAbsent Required() { return {IfAbsent::Kind::kRequired}; }
// `written` goes through the option's own parser, so the reference cannot disagree with the code.
inline IfAbsent Default(std::string written) {
  return {IfAbsent::Kind::kDefault, std::move(written)};
}
// The target stays as it is; `meaning` is for the reference.
inline IfAbsent Unset(std::string meaning = "") {
  return {IfAbsent::Kind::kUnset, std::move(meaning)};
}

// What is declared of one key.
struct Key {
  std::string name;
  Shape shape;
  IfAbsent if_absent;
  std::string help;
};

// Returns the exposure of an object that has these keys.
Exposure ExposureOf(std::vector<Key> keys);

// The keys of one JSON object, each declared once and bound to where its value goes. The parser,
// the JSON Schema and the reference all come from this.
class Options {
 public:
  // `key` may have dots; a config may then nest it or write it flat.
  template <typename Target, typename T>
  void Add(std::string key, Target& target, Type<T> type, IfAbsent if_absent, std::string help) {
    options_.push_back({std::move(key), std::move(type.shape), std::move(if_absent),
                        std::move(help),
                        [&target, parse = std::move(type.parse)](const Field& field) {
                          std::optional<T> value = parse(field);
                          if (!value) return false;
                          target = T(*std::move(value));
                          return true;
                        }});
  }

  // Fills the targets in the order of their declaration. Returns whether all was well.
  bool Parse(const Field& object);
  // Does the same, except that what is left out keeps its target's value.
  bool Override(const Field& object);

  // These serve checks across options, during or after parsing. Has also takes a section's name.
  bool Has(std::string_view key) const;
  // Returns whether the key is written, and had no problem.
  bool Parsed(std::string_view key) const;
  void Fail(std::string_view key, std::string_view message) const;
  const Node& written() const { return object_->node(); }

  std::vector<std::string> Keys() const;
  std::vector<Key> Describe() const;
  // Returns the shape of an object that has these keys.
  Shape ObjectShape(std::string name = "object") const;
  std::string Schema() const;
  std::string Markdown() const;

 private:
  struct Option {
    std::string key;
    Shape shape;
    IfAbsent if_absent;
    std::string help;
    std::function<bool(const Field&)> parse;
    std::optional<Node> written;
    bool parsed = false;
  };

  bool Read(const Field& object, bool fill_in);
  void Collect(const Node& object, const std::string& prefix);
  bool Assign(const std::string& key, const Node& node);
  void FillIn(const Option& option) const;
  void FailUnknown(const std::string& key, size_t prefix_size) const;
  bool IsSection(std::string_view key) const;

  std::vector<Option> options_;
  std::vector<std::string> sections_written_;
  std::optional<Field> object_;
};

// A type that is an object. `check` runs once its keys have parsed.
template <typename T>
Type<T> ObjectOf(std::string name, std::function<void(Options&, T&)> declare,
                 std::function<void(const Options&, T&)> check = nullptr) {
  T scratch;
  Options described;
  declare(described, scratch);
  return {described.ObjectShape(std::move(name)),
          [declare = std::move(declare), check = std::move(check)](const Field& field) {
            const size_t problems = field.problem_count();
            std::optional<T> value(std::in_place);
            Options options;
            declare(options, *value);
            options.Parse(field);
            if (check && field.node().kind == Node::Kind::kObject) check(options, *value);
            if (field.problem_count() > problems) value.reset();
            return value;
          }};
}

// Returns the reference's table for what `declare` declares.
template <typename T>
std::string MarkdownOf(void (*declare)(Options&, T&)) {
  T scratch;
  Options options;
  declare(options, scratch);
  return options.Markdown();
}

}  // namespace oncesink::config
