#pragma once

#include <cstddef>
#include <string_view>

#include "base/status.h"

namespace oncesink::table {

// What every table of one kind of store must keep to.
struct StoreRules {
  std::string_view name;  // Messages call the store this.
  // It is bad data unless the store would keep the name of a table or column as it is.
  absl::Status (*check_name)(std::string_view name) = nullptr;
  size_t max_columns = 0;
  size_t max_key_columns = 0;
};

}  // namespace oncesink::table
