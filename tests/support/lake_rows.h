// Reads a lakehouse table for the C++ tests. The black-box tests do that with others' readers.
#pragma once

#include <filesystem>
#include <map>

#include "sinks/lake/json.h"
#include "sinks/lake/row_reader.h"
#include "sinks/lake/table.h"
#include "tests/support/sink_contract.h"

namespace oncesink {

// A folder that is removed at the end.
struct ScratchFolder {
  ~ScratchFolder() {
    std::error_code unused;
    std::filesystem::remove_all(path, unused);
  }

  const std::string path = std::filesystem::temp_directory_path() / UniqueName();
};

// Returns the column "id", in the order of the column "at".
inline std::vector<std::string> IdsIn(lake::Table& table) {
  std::multimap<int64_t, std::string> ids;
  if (table.Refresh().value() == nullptr) return {};
  CHECK_OK(table.ForEachFile([&](const lake::FoundFile& file) {
    return lake::ReadRows(
        table.storage(), file.location, file.size,
        [](const lake::Field& field, int) { return std::optional<std::string_view>(field.name); },
        [&](const Value& row) {
          ids.emplace(*lake::IntegerIn(row, "at"), row.Field("id").text());
          return absl::OkStatus();
        });
  }));
  return std::ranges::to<std::vector>(std::views::values(ids));
}

// Parses a sink's config as its own type.
template <typename Config>
std::shared_ptr<const Config> ParseAs(const std::string& json,
                                      void (*declare)(config::Options&, Config&),
                                      void (*check)(const config::Options&, Config&)) {
  config::Problems problems;
  const config::Node node = config::ParseJson(json).value();
  return std::make_shared<Config>(
      config::ObjectOf<Config>("object", declare, check).parse({node, "sink", problems}).value());
}

}  // namespace oncesink
