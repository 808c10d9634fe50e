#pragma once

#include <optional>
#include <string_view>

#include "clients/kafka/admin.h"

namespace oncesink::kafka {

// Returns what the Admin that scans must be made with.
Client::Setup ScanningSetup(Properties properties, Log log);

// A record that a scan has found.
struct Scanned {
  Offset offset{};
  std::string_view key;
  std::optional<std::string_view> value;
  const rd_kafka_message_t* message = nullptr;  // It has all the rest.
};

// The part of a partition to scan.
struct ScanRange {
  Partition partition;
  NextOffset from{};
  NextOffset until{};
  absl::Duration patience;  // With an open transaction, behind which nothing can be read.
};

// Visits the committed records of the range, and perhaps a few more, without a consumer group.
// Returns where to go on, which is before `until` if the patience ran out.
absl::StatusOr<NextOffset> Scan(Admin& admin, const ScanRange& range,
                                absl::FunctionRef<absl::Status(const Scanned&)> visit);

}  // namespace oncesink::kafka
