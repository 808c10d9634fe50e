#include "clients/storage/storage.h"

#include <algorithm>

#include "base/text.h"

namespace oncesink::storage {

absl::StatusOr<Location> Storage::Parse(std::string_view text) const {
  absl::StatusOr<Location> location = Location::Parse(text);
  if (!location.ok())
    return NeedsOperator("the table has a location that cannot be used: ",
                         location.status().message());
  if (location->is_local() && !allows_folders_)
    return NeedsOperator("the table names ", Quoted(text),
                         " on this machine, which a connector that is made through the API may "
                         "not use; put the connector in the worker's file");
  return location;
}

Store& Storage::StoreOf(const Location& location) {
  if (location.is_local()) return folders_;
  return s3_;
}

absl::StatusOr<std::optional<std::string>> Storage::Find(std::string_view file,
                                                         std::optional<Range> range) {
  ASSIGN_OR_RETURN(const Location location, Parse(file));
  return StoreOf(location).Get(location, range);
}

absl::StatusOr<std::string> Storage::Get(std::string_view file, std::optional<Range> range) {
  ASSIGN_OR_RETURN(std::optional<std::string> bytes, Find(file, range));
  if (!bytes) return Unavailable(Printable(file, 500), " is missing");
  return *std::move(bytes);
}

absl::Status Storage::Put(std::string_view file, std::string_view bytes, PutMode mode) {
  ASSIGN_OR_RETURN(const Location location, Parse(file));
  return StoreOf(location).Put(location, bytes, mode).status();
}

absl::StatusOr<bool> Storage::PutIfAbsent(std::string_view file, std::string_view bytes) {
  ASSIGN_OR_RETURN(const Location location, Parse(file));
  return StoreOf(location).Put(location, bytes, PutMode::kIfAbsent);
}

absl::StatusOr<std::vector<Listed>> Storage::List(std::string_view folder, std::string_view prefix,
                                                  std::string_view after) {
  ASSIGN_OR_RETURN(const Location location, Parse(folder));
  ASSIGN_OR_RETURN(std::vector<Listed> files, StoreOf(location).List(location, prefix, after));
  std::ranges::sort(files, {}, &Listed::name);
  return files;
}

absl::Status Storage::Remove(std::string_view file) {
  ASSIGN_OR_RETURN(const Location location, Parse(file));
  return StoreOf(location).Remove(location);
}

}  // namespace oncesink::storage
