#include "dedup/locked_folder.h"

#include <sys/file.h>

#include <system_error>

namespace oncesink {
namespace {

namespace fs = std::filesystem;

constexpr int kMostFolders = 64;

fs::path Numbered(const fs::path& stem, int number) {
  return absl::StrCat(stem.string(), ".", number);
}

absl::Status Failed(const fs::path& path, std::error_code error) {
  return absl::InternalError(absl::StrCat(path.string(), ": ", error.message()));
}

}  // namespace

// The lock is beside the folder and is never removed, or two could hold a lock of that name.
absl::StatusOr<std::optional<LockedFolder>> LockedFolder::TryLock(const fs::path& path) {
  LockedFolder folder;
  folder.path_ = path;
  folder.lock_.reset(std::fopen((path.string() + ".lock").c_str(), "ae"));
  if (folder.lock_ != nullptr && flock(fileno(folder.lock_.get()), LOCK_EX | LOCK_NB) == 0)
    return folder;
  if (errno == EWOULDBLOCK) return std::nullopt;
  return Failed(path, {errno, std::generic_category()});
}

std::optional<LockedFolder> LockedFolder::Find(const fs::path& stem) {
  std::error_code ignored;
  for (int number = 0; number < kMostFolders; ++number) {
    if (!fs::is_directory(Numbered(stem, number), ignored)) continue;
    if (auto folder = TryLock(Numbered(stem, number)); folder.ok() && *folder)
      return *std::move(folder);
  }
  return std::nullopt;
}

absl::StatusOr<LockedFolder> LockedFolder::Make(const fs::path& stem) {
  std::error_code error;
  fs::create_directories(stem.parent_path(), error);
  if (error) return Failed(stem.parent_path(), error);
  for (int number = 0; number < kMostFolders; ++number) {
    ASSIGN_OR_RETURN(std::optional<LockedFolder> folder, TryLock(Numbered(stem, number)));
    if (!folder) continue;
    folder->Remove();
    if (fs::create_directory(folder->path_, error))
      fs::permissions(folder->path_, fs::perms::owner_all, error);
    if (error) return Failed(folder->path_, error);
    return *std::move(folder);
  }
  return Failed(Numbered(stem, kMostFolders - 1),
                std::make_error_code(std::errc::device_or_resource_busy));
}

void LockedFolder::Remove() const {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace oncesink
