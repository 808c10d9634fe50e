#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "clients/postgres/connection.h"

namespace oncesink::postgres_sink {

// Tells which names a database can give to tables and columns. In an encoding other than UTF-8, a
// character may be missing, or take more of a name's bytes. One thread at a time uses it.
class ServerNames {
 public:
  explicit ServerNames(postgres::Connection& db) : db_(db) {}

  // It is bad data unless the database would keep the name as it is. That does not fail a
  // transaction.
  absl::Status Check(std::string_view name);
  absl::StatusOr<bool> CanBeColumn(std::string_view name);

 private:
  absl::StatusOr<bool> ComesBack(std::string_view name);

  postgres::Connection& db_;
  absl::flat_hash_map<std::string, bool> kept_;
};

}  // namespace oncesink::postgres_sink
