#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/allowance.h"
#include "config/node.h"

namespace oncesink::config {

// Everything that is wrong with a config, each as "place: message".
using Problems = std::vector<std::string>;

// A value in a config, with its place and somewhere to report what is wrong with it.
class Field {
 public:
  // With an `allowance`, the config is not the worker's own, and may use only that of this machine.
  Field(const Node& node, std::string path, Problems& problems,
        const Allowance* allowance = nullptr)
      : node_(&node), path_(std::move(path)), problems_(&problems), allowance_(allowance) {}

  const Node& node() const { return *node_; }
  size_t problem_count() const { return problems_->size(); }

  Field Member(const Node& node, std::string_view key) const;
  Field Element(const Node& node, size_t index) const;
  // Returns the same place with another value.
  Field With(const Node& node) const { return {node, path_, *problems_, allowance_}; }

  // Returns nullopt, so that a parser can return it.
  std::nullopt_t Fail(std::string_view message) const;

  // Returns a scalar's text with its references resolved.
  std::optional<std::string> Text() const;

  bool is_trusted() const { return allowance_ == nullptr; }
  // Returns whether this value may name that file. If not, it has been reported.
  bool MayOpen(std::string_view path) const;

 private:
  const Node* node_;
  std::string path_;
  Problems* problems_;
  const Allowance* allowance_;
};

}  // namespace oncesink::config
