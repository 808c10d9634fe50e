#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sinks/opensearch/config.h"

namespace oncesink::opensearch_sink {

// What one record does to one document.
struct Operation {
  std::string_view source() const { return verbatim.empty() ? written : verbatim; }

  Action action = Action::kIndex;
  std::string index;
  std::string id;
  std::string routing;
  std::optional<int64_t> version;
  // No other record has its ID, or only the first counts.
  bool is_written_once = false;
  // The document is the first of these two, unless that is empty.
  std::string_view verbatim;
  std::string written;
};

// Returns the index's name. One that only the topic gives is the config's fault, and no record's.
absl::StatusOr<std::string> IndexOf(const Config& config, const Record& record);

// It does no I/O. The record must outlive the result, which has no version unless the record gives
// one. Do not call it for a tombstone that is ignored.
absl::StatusOr<Operation> OperationOf(const Config& config, const Record& record,
                                      std::string_view id_suffix);

// Returns a hash of the keys that say which document a record goes to, and how.
std::string ConfigHash(const Config& config);

}  // namespace oncesink::opensearch_sink
