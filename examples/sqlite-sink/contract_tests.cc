#include <oncesink/contract_tests.h>
#include <sqlite3.h>

#include <cstdlib>
#include <filesystem>

#include "sqlite_sink.h"

namespace {

using Ids = std::vector<std::string>;

// Returns the first column.
Ids Query(const std::string& path, const char* sql) {
  const auto keep = [](void* ids, int, char** values, char**) {
    static_cast<Ids*>(ids)->emplace_back(values[0]);
    return 0;
  };
  Ids ids;
  sqlite3* db = nullptr;
  if (sqlite3_open(path.c_str(), &db) != SQLITE_OK ||
      sqlite3_exec(db, sql, keep, &ids, nullptr) != SQLITE_OK)
    std::abort();
  sqlite3_close(db);
  return ids;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  std::string folder = std::filesystem::temp_directory_path() / "sqlite-contract-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return EXIT_FAILURE;
  int made = 0;
  const int status = oncesink::sdk::RunContractTests(argc, argv, SqliteSinkType(), [&] {
    const std::string path = folder + "/" + std::to_string(++made);
    Query(path, "CREATE TABLE events (id TEXT, n INTEGER CHECK (n >= 0))");
    return oncesink::sdk::Scratch{
        {{"path", path}, {"statement", "INSERT INTO events VALUES (:id, :n)"}},
        [path] { return Query(path, "SELECT id FROM events ORDER BY rowid"); }};
  });
  std::filesystem::remove_all(folder);
  return status;
}
