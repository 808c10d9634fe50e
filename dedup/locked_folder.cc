#include "dedup/locked_folder.h"

#include <sys/file.h>
#include <sys/stat.h>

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

fs::path LockOf(const fs::path& folder) { return folder.string() + ".lock"; }

// The lock's time is when its folder was last seen in use.
void NoteUse(const fs::path& folder) {
  std::error_code ignored;
  fs::last_write_time(LockOf(folder), fs::file_time_type::clock::now(), ignored);
}

bool HasRested(const fs::path& path, absl::Duration duration) {
  std::error_code error;
  const fs::file_time_type changed_at = fs::last_write_time(path, error);
  if (error) return error == std::errc::no_such_file_or_directory;
  return absl::FromChrono(std::chrono::duration_cast<std::chrono::seconds>(
             fs::file_time_type::clock::now() - changed_at)) >= duration;
}

}  // namespace

absl::StatusOr<std::optional<LockedFolder>> LockedFolder::TryLock(const fs::path& path) {
  LockedFolder folder;
  folder.path_ = path;
  folder.lock_.reset(std::fopen(LockOf(path).c_str(), "ae"));
  struct stat held = {};
  if (folder.lock_ == nullptr || flock(fileno(folder.lock_.get()), LOCK_EX | LOCK_NB) != 0 ||
      fstat(fileno(folder.lock_.get()), &held) != 0) {
    if (errno == EWOULDBLOCK) return std::nullopt;
    return Failed(path, {errno, std::generic_category()});
  }
  // Its last holder has deleted it, and someone else may hold a new lock of that name.
  if (held.st_nlink == 0) return std::nullopt;
  return folder;
}

std::vector<fs::path> LockedFolder::RemoveUnused(
    const fs::path& parent, absl::Duration unused_for,
    absl::FunctionRef<bool(const std::string&)> may_go) {
  std::vector<fs::path> removed;
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() != ".lock") continue;
    const fs::path path = fs::path(entry->path()).replace_extension();
    if (!may_go(path.filename())) continue;
    const absl::StatusOr<std::optional<LockedFolder>> folder = TryLock(path);
    if (!folder.ok()) continue;
    if (!*folder) {
      NoteUse(path);
    } else if (HasRested(LockOf(path), unused_for) && HasRested(path, unused_for)) {
      std::error_code failure;
      if (fs::remove_all(path, failure) > 0 && !failure) removed.push_back(path);
      if (!failure) fs::remove(LockOf(path), failure);
    }
  }
  return removed;
}

std::optional<LockedFolder> LockedFolder::Find(const fs::path& stem) {
  std::error_code ignored;
  for (int number = 0; number < kMostFolders; ++number) {
    if (!fs::is_directory(Numbered(stem, number), ignored)) continue;
    if (auto folder = TryLock(Numbered(stem, number)); folder.ok() && *folder) {
      NoteUse((*folder)->path_);
      return *std::move(folder);
    }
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
    NoteUse(folder->path_);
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
