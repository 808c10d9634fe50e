#pragma once

#include "clients/storage/store.h"

namespace oncesink::storage {

// This machine's file system. It must have hard links.
class FolderStore final : public Store {
 public:
  absl::StatusOr<std::optional<std::string>> Get(const Location& file,
                                                 std::optional<Range> range) override;
  absl::StatusOr<bool> Put(const Location& file, std::string_view bytes, PutMode mode) override;
  absl::StatusOr<std::vector<Listed>> List(const Location& folder, std::string_view prefix,
                                           std::string_view after) override;
  absl::Status Remove(const Location& file) override;
};

}  // namespace oncesink::storage
