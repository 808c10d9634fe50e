#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"

namespace oncesink::cli {

using Row = std::vector<std::string>;

// Prints rows of equal length with their columns lined up.
inline void PrintTable(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      absl::StrAppendFormat(&line, "%-*s", widths[i] + 2, row[i]);
    absl::PrintF("%s\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace oncesink::cli
