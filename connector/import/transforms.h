#pragma once

#include <string>

#include "connector/import/translation.h"

namespace oncesink::importer {

// Turns Connect's transforms and predicates into steps, and ExtractNewRecordState into an envelope.
void TranslateTransforms(Translation& t);

// One of Connect's transforms. Keys are those below its own prefix.
class Smt {
 public:
  Smt(Translation& t, std::string name, std::string root, Json filter)
      : t_(t), name_(std::move(name)), root_(std::move(root)), filter_(std::move(filter)) {}

  std::optional<std::string> Take(std::string_view key) { return t_.Take(KeyOf(key)); }
  std::optional<std::string> TakeExactly(std::string_view key) {
    return t_.TakeExactly(KeyOf(key));
  }
  std::string TakeWord(std::string_view key, std::string_view otherwise) {
    return t_.TakeWord(KeyOf(key), otherwise);
  }
  bool TakeFlag(std::string_view key, bool otherwise) { return t_.TakeFlag(KeyOf(key), otherwise); }
  std::vector<std::string> TakeList(std::string_view key) { return t_.TakeList(KeyOf(key)); }
  // Returns the selectors of a list of names.
  std::vector<std::string> TakeFields(std::string_view key);
  // It reports a key that is left out, and returns it as empty.
  std::string Require(std::string_view key);
  void Lose(std::string_view key, std::string_view why) { t_.Lose(KeyOf(key), why); }

  // Adds a step under the transform's predicate, and under `condition` too.
  void Add(Json step, const Json& condition = nullptr);

  Translation& translation() { return t_; }
  // Returns "key" or "value", as the class's name says.
  const std::string& root() const { return root_; }
  std::string Field(std::string_view name) const { return SelectorFor(root_, name); }
  std::string tested_field() const { return has_predicate() ? filter_[0].value("field", "") : ""; }
  bool has_predicate() const { return !filter_.empty(); }

 private:
  std::string KeyOf(std::string_view key) const { return absl::StrCat(name_, ".", key); }

  Translation& t_;
  const std::string name_;  // It is "transforms.NAME".
  const std::string root_;
  const Json filter_;
};

// A class of transform.
struct SmtKind {
  std::string_view name;  // It has no package, and no $Key or $Value.
  void (*translate)(Smt&);
  bool reads_value = false;  // It does so also without $Value.
};

// Each is in the file of its name.
absl::Span<const SmtKind> KafkaTransforms();
absl::Span<const SmtKind> DebeziumTransforms();

// Returns a condition that the selector picks something that is not null.
Json Exists(std::string_view selector, bool exists = true);
// Adds the step for a regex and its replacement. Returns the regex.
std::string AddRouter(Smt& smt, std::string_view regex_key, std::string_view replacement_key);

}  // namespace oncesink::importer
