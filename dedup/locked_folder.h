#pragma once

#include <cstdio>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "base/owned.h"
#include "base/status.h"

namespace oncesink {

// A folder that no other task or process uses while this lives. Workers that share a disk take
// STEM.0, STEM.1 and so on.
class LockedFolder {
 public:
  // Takes a free folder that holds something. It makes no folder.
  static std::optional<LockedFolder> Find(const std::filesystem::path& stem);
  // Takes a free folder, and empties it.
  static absl::StatusOr<LockedFolder> Make(const std::filesystem::path& stem);

  // Deletes, with their locks, the folders in `parent` that nobody has held for `unused_for` and
  // that `may_go` allows. Returns their paths. It also notes which folders are held now.
  static std::vector<std::filesystem::path> RemoveUnused(
      const std::filesystem::path& parent, absl::Duration unused_for,
      absl::FunctionRef<bool(const std::string& name)> may_go);

  const std::filesystem::path& path() const { return path_; }
  void Remove() const;

 private:
  // Returns nothing if it is taken.
  static absl::StatusOr<std::optional<LockedFolder>> TryLock(const std::filesystem::path& path);

  std::filesystem::path path_;
  Owned<std::FILE, std::fclose> lock_;
};

}  // namespace oncesink
