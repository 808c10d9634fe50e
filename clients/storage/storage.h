#pragma once

#include "clients/storage/folder_store.h"
#include "clients/storage/s3_store.h"

namespace oncesink::storage {

// Files by their locations, in whichever store those name. See Store for what each call promises.
// One thread at a time uses it, but any may call Interrupt.
class Storage {
 public:
  // A table's metadata names locations too. Without `allows_folders`, none may be on this machine.
  Storage(const S3Settings& settings, const aws::Settings& aws, bool allows_folders)
      : s3_(settings, aws), allows_folders_(allows_folders) {}

  absl::StatusOr<std::optional<std::string>> Find(std::string_view file,
                                                  std::optional<Range> range = {});
  // A missing file is an outage: whoever has removed it has most likely committed its successor.
  absl::StatusOr<std::string> Get(std::string_view file, std::optional<Range> range = {});
  absl::Status Put(std::string_view file, std::string_view bytes, PutMode mode = PutMode::kFresh);
  absl::StatusOr<bool> PutIfAbsent(std::string_view file, std::string_view bytes);
  // The files are in the order of their names.
  absl::StatusOr<std::vector<Listed>> List(std::string_view folder, std::string_view prefix = "",
                                           std::string_view after = "");
  absl::Status Remove(std::string_view file);

  S3Store& s3() { return s3_; }
  absl::Status Pause(absl::Duration time) { return s3_.Pause(time); }
  void Interrupt() { s3_.Interrupt(); }

 private:
  absl::StatusOr<Location> Parse(std::string_view text) const;
  Store& StoreOf(const Location& location);

  FolderStore folders_;
  S3Store s3_;
  const bool allows_folders_;
};

}  // namespace oncesink::storage
