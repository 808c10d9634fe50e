#include "clients/parquet/loader.h"

#include <dlfcn.h>

#include <filesystem>

#include "absl/synchronization/mutex.h"

namespace oncesink::parquet {

absl::StatusOr<const Module*> LoadModule() {
  static absl::Mutex mutex;
  static const Module* loaded = nullptr;
  const absl::MutexLock lock(mutex);
  if (loaded != nullptr) return loaded;

  // The module is installed beside the file that this code is in.
  Dl_info own{};
  dladdr(reinterpret_cast<const void*>(&LoadModule), &own);
  const std::filesystem::path path =
      std::filesystem::path(own.dli_fname).parent_path() / "lakehouse/liboncesink_parquet.so";
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, kEntryName) : nullptr;
  if (entry == nullptr) {
    return NeedsOperator(
        "the Iceberg and Delta Lake sinks need the package oncesink-lakehouse, of this worker's "
        "version; install it, or in a checkout run ./dev build (",
        dlerror(), ")");
  }
  loaded = reinterpret_cast<Entry>(entry)();
  return loaded;
}

}  // namespace oncesink::parquet
