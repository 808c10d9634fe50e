#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sinks/lake/encoder.h"

namespace oncesink::lake {

// The data files of one table commit. Each is uploaded when it is full, or when memory is. After a
// failure it is of no more use. One thread at a time uses it.
class OpenFiles {
 public:
  // The files go into `folder`, and their names begin with `name`.
  OpenFiles(std::shared_ptr<const Binding> binding, const parquet::Module& module,
            storage::Storage& storage, std::string folder, std::string name);

  const Binding& binding() const { return *binding_; }
  absl::Status Add(EncodedRows rows);
  // Returns whether the commit should take no more.
  bool is_full() const;
  // Uploads the rest, and returns all files.
  absl::StatusOr<std::vector<DataFile>> Finish() &&;

 private:
  struct File {
    size_t bytes() const { return rows.bytes() + (writer != nullptr ? writer->memory() : 0); }

    Rows rows;                      // They are not in the writer yet.
    std::vector<bool> is_replaced;  // It is by those rows, and may be shorter.
    std::unique_ptr<parquet::Writer> writer;
    size_t bytes_in_group = 0;  // The open row group has taken so many.
    DataFile description;
  };
  // Where a key's newest row is. A key that was deleted has no file.
  struct Place {
    File* file = nullptr;
    size_t row = 0;
  };

  void Replace(const EncodedRows& rows);
  size_t memory() const;
  size_t most_memory() const;
  absl::Status WriteRows(File& file, const Field& schema, size_t room);
  absl::Status Upload(File& file, const Field& schema);
  absl::Status MakeRoom();

  const std::shared_ptr<const Binding> binding_;
  const parquet::Module& module_;
  storage::Storage& storage_;
  const std::string folder_;
  const std::string name_;
  std::map<PartitionValues, File> open_;
  std::vector<DataFile> uploaded_;

  // An equality delete does not touch the rows of its own commit. So upserts stay in memory until
  // the end, when only each key's newest row is written.
  File keys_;
  absl::flat_hash_map<Fingerprint, Place> newest_;
};

}  // namespace oncesink::lake
