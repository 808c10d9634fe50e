// What each command does once its arguments are parsed. Results go to stdout.
#pragma once

#include <string>

#include "connector/audit/trace.h"
#include "connector/cli/worker_file.h"
#include "connector/init/init.h"
#include "connector/repair/repair.h"

namespace oncesink::cli {

struct RunRequest {
  std::optional<std::string> only_connector;
  bool until_idle = false;
  std::string_view version;
};

// It must be called before any other thread exists.
Exit Run(const WorkerFile& file, const RunRequest& request);
// Ends the process at once.
[[noreturn]] void Quit(Exit exit);

// Bad data from the commands below means bad usage.

absl::Status AskProbe(const std::string& path, bool readiness);

// Checks what belongs to no connector.
absl::Status CheckWorker(const WorkerFile& file, bool offline);
absl::Status Check(const ConnectorConfig& config);
absl::Status Status(const ConnectorConfig& config, bool json);
absl::Status ListDeadLetters(const ConnectorConfig& config, const LetterQuery& query, bool json);
absl::Status SummarizeLetters(const ConnectorConfig& config, const LetterQuery& query, bool json);
// It fails if the sink does not match the topic.
absl::Status Verify(const ConnectorConfig& config, bool json);
absl::Status Trace(const ConnectorConfig& config, audit::TraceRequest request, bool json);

struct PreviewRequest {
  std::optional<std::string> file;  // Of values, in place of the topics.
  std::optional<std::string> key;   // Of each of those.
  std::optional<std::string> topic;
  std::optional<LogPlace> from;
  int64_t limit = 20;
  bool json = false;
  bool steps = false;
};

absl::Status Preview(const ConnectorConfig& config, const PreviewRequest& request);

// Prints the worker's file for a Connect sink's config, and fails if that is not all carried over.
absl::Status Import(const std::string& path, const std::optional<std::string>& name);

// Prints a worker's file for a topic.
absl::Status Init(const init::Request& request, absl::Span<const SinkType> sinks);

// Says whether a command that changes a ledger may go ahead without asking.
struct Consent {
  bool yes = false;
  bool dry_run = false;
};

// Returns whether to go ahead.
absl::StatusOr<bool> Confirm(Consent consent);

struct ReplayRequest {
  LetterQuery query;
  bool force = false;
  std::optional<std::string> value_file;  // It holds a mended value.
};

absl::Status ResetOffsets(const ConnectorConfig& config, const ResetRequest& request,
                          Consent consent);
absl::Status SkipRecord(const ConnectorConfig& config, const RecordPlace& place);
absl::Status ReplayLetters(const ConnectorConfig& config, const ReplayRequest& request,
                           Consent consent);
absl::Status PurgeLetters(const ConnectorConfig& config, const LetterQuery& query, Consent consent);
absl::Status DeleteLedger(const ConnectorConfig& config, Consent consent);
// `config` is what the cluster has kept of a connector that was deleted through the API.
absl::Status DeleteLedgerOfDeleted(const WorkerFile& file, const ConnectorConfig& config,
                                   Consent consent);
// Deletes ledger `name` from the store that holds the ledger of `neighbour`.
absl::Status DeleteLedgerBeside(const WorkerFile& file, const ConnectorConfig& neighbour,
                                const std::string& name, Consent consent);
absl::Status RetireTopic(const ConnectorConfig& config, const std::string& topic, Consent consent);
absl::Status ForgetIds(const ConnectorConfig& config, Consent consent);
absl::Status Replan(const ConnectorConfig& config, Consent consent);
absl::Status PrintLedgerSql(const ConnectorConfig& config);

inline std::string CountOfLetters(int64_t count) {
  return absl::StrCat(count, count == 1 ? " dead letter" : " dead letters");
}

}  // namespace oncesink::cli
