#pragma once

#include <memory>
#include <string>
#include <vector>

#include "record/transform/step.h"

namespace oncesink::transform {

// A step as the config has it.
struct StepConfig {
  const StepKind* kind = nullptr;
  std::shared_ptr<const Step> step;  // Each thread applies a copy.
  Filter filter;
};

// The config's `transform` list. It is thread-safe.
class Config {
 public:
  static config::Type<Config> Type();
  // Returns the reference's section.
  static std::string Markdown();

  const std::vector<StepConfig>& steps() const { return steps_; }
  // Returns how messages name a step.
  std::string NameOf(size_t step) const;
  // Returns whether a step may change something under that root.
  bool Changes(Selector::Root root) const;
  // Returns whether a step hashes or masks.
  bool hides() const;
  // Returns whether records of one topic may get different ones.
  bool topics_vary() const;
  // Returns whether they can make up any number of names.
  bool topics_come_from_records() const;

  const Lineage& lineage() const { return lineage_; }
  // Returns the places at which what was at `path` before step `first` may be in the end.
  std::set<Path> Follow(const Path& path, size_t first = 0) const;

 private:
  std::vector<StepConfig> steps_;
  Lineage lineage_;
};

}  // namespace oncesink::transform
