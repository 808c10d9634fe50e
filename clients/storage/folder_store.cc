#include "clients/storage/folder_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/random/random.h"
#include "base/owned.h"
#include "base/text.h"

namespace oncesink::storage {
namespace {

namespace fs = std::filesystem;
using File = Owned<FILE, fclose>;

absl::Status FailureOf(std::string_view action, const fs::path& path, int error = errno) {
  const std::string text = absl::StrCat("cannot ", action, " ", Printable(path.native(), 500), ": ",
                                        std::generic_category().message(error));
  if (error == EACCES || error == EPERM || error == EROFS) return Denied(text);
  return error == ENOTDIR || error == ENAMETOOLONG ? NeedsOperator(text) : Unavailable(text);
}

absl::Status SyncFolder(const fs::path& folder) {
  const int handle = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (handle < 0) return FailureOf("open", folder);
  const absl::Cleanup closer = [handle] { close(handle); };
  return fsync(handle) == 0 ? absl::OkStatus() : FailureOf("sync", folder);
}

absl::Status MakeFolder(const fs::path& folder) {
  if (access(folder.c_str(), F_OK) == 0) return absl::OkStatus();
  if (folder.has_relative_path()) RETURN_IF_ERROR(MakeFolder(folder.parent_path()));
  if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) return FailureOf("make", folder);
  return SyncFolder(folder.parent_path());
}

absl::Status WriteDurably(const fs::path& path, std::string_view bytes) {
  const File file(fopen(path.c_str(), "we"));
  if (file == nullptr || fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0)
    return FailureOf("write", path);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<std::string>> FolderStore::Get(const Location& file,
                                                            std::optional<Range> range) {
  const File in(fopen(file.path.c_str(), "re"));
  if (in == nullptr && errno == ENOENT) return std::nullopt;
  struct stat facts = {};
  if (in == nullptr || fstat(fileno(in.get()), &facts) != 0) return FailureOf("read", file.path);
  const int64_t offset = range ? range->offset : 0;
  const int64_t left = std::max<int64_t>(facts.st_size - offset, 0);
  const int64_t size = range ? std::min(range->size, left) : left;
  if (size > kLargestRead)
    return NeedsOperator(Quoted(file.path), " is larger than ", kLargestRead >> 20, " MiB");
  std::string bytes(size, '\0');
  if (fseeko(in.get(), offset, SEEK_SET) != 0 ||
      fread(bytes.data(), 1, bytes.size(), in.get()) != bytes.size())
    return FailureOf("read", file.path);
  return bytes;
}

absl::StatusOr<bool> FolderStore::Put(const Location& file, std::string_view bytes, PutMode mode) {
  const fs::path path = file.path;
  const fs::path folder = path.parent_path();
  RETURN_IF_ERROR(MakeFolder(folder));
  if (mode == PutMode::kFresh) {
    RETURN_IF_ERROR(WriteDurably(path, bytes));
    RETURN_IF_ERROR(SyncFolder(folder));
    return true;
  }
  // Readers of tables pass over names that begin with a dot.
  const fs::path draft =
      folder / absl::StrCat(".", absl::Hex(absl::Uniform<uint64_t>(absl::BitGen())), ".tmp");
  const absl::Cleanup remover = [&] { unlink(draft.c_str()); };
  RETURN_IF_ERROR(WriteDurably(draft, bytes));
  if (mode == PutMode::kReplace) {
    if (rename(draft.c_str(), path.c_str()) != 0) return FailureOf("write", path);
  } else if (link(draft.c_str(), path.c_str()) != 0) {
    if (errno == EEXIST) return false;
    return FailureOf("make a hard link for", path);
  }
  if (const absl::Status status = SyncFolder(folder); !status.ok())
    return ReplyLost(status.message());
  return true;
}

absl::StatusOr<std::vector<Listed>> FolderStore::List(const Location& folder,
                                                      std::string_view prefix,
                                                      std::string_view after) {
  std::vector<Listed> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder.path, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    std::string name = entry->path().filename();
    if (!name.starts_with(prefix) || name <= after) continue;
    // It has no size if it is a folder, or has just been removed.
    std::error_code no_size;
    const auto size = static_cast<int64_t>(entry->file_size(no_size));
    if (!no_size) files.push_back({std::move(name), size});
    if (files.size() > kLongestListing)
      return NeedsOperator(Quoted(folder.path), " holds more than ", kLongestListing, " files");
  }
  if (error && error.value() != ENOENT) return FailureOf("list", folder.path, error.value());
  return files;
}

absl::Status FolderStore::Remove(const Location& file) {
  if (unlink(file.path.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
  return FailureOf("remove", file.path);
}

}  // namespace oncesink::storage
