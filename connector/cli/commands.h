// What each command does once its arguments are parsed. Results go to stdout.
#pragma once

#include <string>

#include "connector/config.h"
#include "connector/repair/repair.h"

namespace oncesink::cli {

// Bad data from a command means bad usage.

absl::Status Check(const ConnectorConfig& config);
absl::Status Status(const ConnectorConfig& config, bool json);
absl::Status ListDeadLetters(const ConnectorConfig& config, bool json,
                             const std::string& only_record);

struct Consent {
  bool yes = false;
  bool dry_run = false;
};

absl::Status ResetOffsets(const ConnectorConfig& config, const ResetRequest& request,
                          Consent consent);
absl::Status SkipRecord(const ConnectorConfig& config, const std::string& record);
absl::Status ForgetIds(const ConnectorConfig& config, Consent consent);
absl::Status Replan(const ConnectorConfig& config, Consent consent);
absl::Status PrintLedgerSql(const ConnectorConfig& config);

}  // namespace oncesink::cli
