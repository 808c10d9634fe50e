// What workers tell each other. In the cluster's topic it is a stored format: see docs/ledger.md.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/log.h"
#include "base/status.h"
#include "connector/cluster/report.h"

namespace oncesink::cluster {

enum class Target { kRunning, kPaused, kStopped };

// Each row replaces the last one of its kind and name. One that holds nothing erases it.

struct ConfigRow {
  std::string connector;
  std::optional<std::string> json;  // As it was sent.
  std::string revision;             // It is new with each change. The first release stores none.
};

// What it takes to find the ledger of a connector that has been deleted.
struct DeletedConfig {
  std::string json;
  absl::Time deleted_at;
};

struct TargetRow {
  std::string connector;
  Target target = Target::kRunning;
  // It is in this row so that a new connector of the name erases it, through any release.
  std::optional<DeletedConfig> deleted;
};

struct WorkerRow {
  std::string id;
  std::optional<WorkerReport> report;
  absl::Time written_at;
  bool wants_turn = false;  // See ChangeTurn.
};

// These two are acted on once, by the workers that are running then.

struct RestartRow {
  std::string connector;
  bool only_failed = false;
  std::string only_worker;  // By name. Empty for all.
};

struct LogLevelRow {
  LogLevel level = LogLevel::kInfo;
};

using Row = std::variant<ConfigRow, TargetRow, WorkerRow, RestartRow, LogLevelRow>;

struct PackedRow {
  std::string key;
  std::optional<std::string> value;
};

PackedRow Pack(const Row& row);
// It is bad data for a record that is not a row, and NeedsOperator for one of a newer format.
absl::StatusOr<Row> Unpack(std::string_view key, std::optional<std::string_view> value);

}  // namespace oncesink::cluster
