#pragma once

#include <cstddef>
#include <string>

#include "base/status.h"

namespace oncesink::postgres {

// An error that the server sent.
struct ServerError {
  std::string sqlstate;
  std::string message;  // With its detail.
  std::string context;
  std::string table;             // Whose constraint or index refused the row.
  std::string routine;           // The server function that raised it.
  bool points_into_sql = false;  // It has a position in a statement.
  size_t statement = 0;          // Which of a pipeline's statements failed.

  // Sorts it into bad data, an outage, or something for the operator.
  absl::Status ToStatus() const;
};

}  // namespace oncesink::postgres
