#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/regex.h"
#include "config/options.h"
#include "record/selector.h"

namespace oncesink {

// One test of a part of a record.
struct Condition {
  // Nothing stands for null.
  using Literal = std::optional<std::string>;

  Selector field;
  std::vector<Literal> any_of;
  std::optional<bool> exists;
  std::optional<Regex> matches;
  bool negated = false;
};

void DeclareCondition(config::Options& options, Condition& condition);

// Conditions that must all hold. It is thread-safe.
struct Filter {
  static config::Type<Filter> Type() { return TypeIn(Selector::Dialect::kUsual); }
  static config::Type<Filter> TypeIn(Selector::Dialect dialect);

  // A condition on what a record cannot have is skipped, so that no delete is lost for want of a
  // body, and no undecodable record for want of a dead letter.
  bool Passes(const Record& record) const;
  // Does Selector::CheckReach for every condition. If that fails, Passes says nothing of the
  // record.
  absl::Status CheckReach(const Record& record) const;
  // Is stricter than Passes with a tombstone: it tests the row that one carries, and returns
  // nothing if the answer depends on a field that it lacks.
  std::optional<bool> Decide(const Record& record, const Value& row) const;

  std::vector<Condition> conditions;
};

}  // namespace oncesink
