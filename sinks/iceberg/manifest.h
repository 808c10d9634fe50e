#pragma once

#include <string>
#include <vector>

#include "sinks/iceberg/manifest_list.h"
#include "sinks/iceberg/metadata.h"
#include "sinks/lake/table.h"

namespace oncesink::iceberg_sink {

// Makes the manifest of one snapshot's data files, or of its delete files.
class ManifestBuilder {
 public:
  // `layout` is that of the files, and must outlive it. `entry` has the spec, the content, and the
  // new snapshot's ID and sequence number.
  ManifestBuilder(const lake::Layout& layout, Manifest entry);

  void Add(const lake::DataFile& file);
  // Returns whether that is a small manifest of ours, for the same kind of file.
  bool MayTakeOver(const Manifest& older) const;
  // Takes over all of its files. Returns false, and takes none, if it is not laid out as this one.
  bool TakeOver(const Manifest& older, std::string_view bytes);

  std::string Bytes(const Metadata& metadata) const;
  // It lacks its location and size.
  const Manifest& entry() const { return entry_; }

 private:
  void Widen(size_t field, const PartitionSummary& more);
  void AppendStatistics(const lake::DataFile& file, std::string& out) const;

  const std::vector<lake::Leaf> leaves_;
  std::vector<lake::Field> partition_types_;
  std::string schema_;
  Manifest entry_;
  std::vector<std::string> records_;
};

// Visits the files that a manifest has not deleted, whoever has written it.
absl::Status ForEachLiveFile(std::string_view manifest,
                             absl::FunctionRef<absl::Status(const lake::FoundFile&)> visit);

}  // namespace oncesink::iceberg_sink
