#pragma once

#include <optional>
#include <string>

#include "sinks/lake/rows.h"

namespace oncesink::lake {

// What a file holds in one leaf. Readers skip files by these, so they must cover every value.
class Statistics {
 public:
  void Add(const Leaf& leaf, const Column& column);

  int64_t nulls() const { return nulls_; }
  int64_t nans() const { return nans_; }
  // These are cells, and leave NaN out. Long text is cut, so they need not be among the values.
  std::optional<std::string> Lower(const Field& leaf) const;
  std::optional<std::string> Upper(const Field& leaf) const;

 private:
  int64_t nulls_ = 0;
  int64_t nans_ = 0;
  std::optional<std::string> least_;
  std::string greatest_;
};

}  // namespace oncesink::lake
