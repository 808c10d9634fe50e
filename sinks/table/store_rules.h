#pragma once

#include <cstddef>
#include <string_view>

#include "base/status.h"
#include "config/options.h"

namespace oncesink::table {

struct TableConfig;

// What every table of one kind of store must keep to.
struct StoreRules {
  std::string_view name;  // Messages call the store this.
  // It is bad data unless the store would keep the name of a table or column as it is.
  absl::Status (*check_name)(std::string_view name) = nullptr;
  size_t max_columns = 0;
  size_t max_key_columns = 0;
  // For a store that has no `mode`: declares its own keys of a table, in place of those that say
  // what a write does. It then completes each table's config from what the catalog says.
  void (*declare_writes)(config::Options& options, TableConfig& table) = nullptr;
};

}  // namespace oncesink::table
