// Follows fields through the steps by their names alone, with no record at hand.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "record/selector.h"

namespace oncesink::transform {

// A root's name, and then the names below it. Any item of an array is "*".
using Path = std::vector<std::string>;

Path PathOf(const Selector& selector);
// Returns whether `path` is `start`, or lies below it.
bool StartsWith(const Path& path, const Path& start);
// Returns `path`, with `to` in place of its first `count` names.
Path Moved(const Path& path, size_t count, Path to);

// A step gives a field another content. Those with the same `method` do the same to it.
struct Alteration {
  Path path;
  std::string method;
  bool is_per_event = false;  // A delete gets another content than the write that it undoes.
  size_t step = 0;

  friend auto operator<=>(const Alteration&, const Alteration&) = default;
};

// What the steps do to fields. It is thread-safe.
struct Lineage {
  // Returns a step that has altered what is at `in_value` in the end, and whose like what is at
  // `in_key` has not been through. Names are compared as columns' are, ignoring case.
  std::optional<size_t> FindUnshared(const Path& in_value, const Path& in_key) const;
  // Returns a step that has filled that place with something of the event.
  std::optional<size_t> FindPerEvent(const Path& in_value) const;

  std::set<Alteration> alterations;  // They have their paths after the last step.
};

}  // namespace oncesink::transform
