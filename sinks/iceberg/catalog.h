#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sinks/iceberg/config.h"

namespace oncesink::iceberg_sink {

// What a REST catalog does with one table. One thread at a time uses it, but any may call
// Interrupt.
class Catalog {
 public:
  // `config` must outlive it.
  Catalog(const Config& config, const aws::Settings& aws);

  // Returns the answer's JSON, or nothing if there is no such table.
  absl::StatusOr<std::optional<std::string>> Load();
  // Makes the namespace too. The table has no columns.
  absl::Status Create();
  // Both lists are of JSON objects. Returns false if a requirement has failed. It is bad data if
  // the catalog finds the updates invalid.
  absl::StatusOr<bool> Commit(const std::vector<std::string>& requirements,
                              const std::vector<std::string>& updates);

  void Interrupt() { client_.Interrupt(); }

 private:
  absl::StatusOr<http::Response> Send(const std::string& path, std::optional<std::string> body);
  absl::StatusOr<std::string> Root();
  absl::StatusOr<std::string> PathOfTables();
  absl::StatusOr<std::string> PathOfTable();
  absl::Status Post(const std::string& path, const std::string& body);
  absl::Status FailureOf(const http::Response& response) const;

  const Config& config_;
  http::Client client_;
  std::string root_;               // It is known once the catalog has told its prefix.
  std::string separator_ = "%1F";  // It stands between the levels of a namespace.
};

}  // namespace oncesink::iceberg_sink
