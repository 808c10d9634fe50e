// The commands that show what a ledger holds.

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "connector/cli/commands.h"
#include "connector/cli/table.h"
#include "connector/repair/clients.h"
#include "connector/repair/views.h"

namespace oncesink::cli {
namespace {

void PrintStatus(const ConnectorConfig& config, const Json& partitions) {
  if (partitions.empty()) {
    absl::PrintF("%s: has not run yet\n", config.name);
    return;
  }
  std::vector<Row> rows(1);
  for (const auto& [name, value] : partitions[0].items())
    rows[0].push_back(absl::AsciiStrToUpper(name));
  for (const Json& partition : partitions) {
    Row& row = rows.emplace_back();
    for (const Json& value : partition) {
      row.push_back(value.is_string() ? Printable(value.get<std::string>(), 300)
                    : value.is_null() ? "-"
                                      : value.dump());
    }
  }
  absl::PrintF("%s:\n", config.name);
  PrintTable(rows);
  if (config.dedup.sharing() != ScopeKind::kPartition) {
    absl::PrintF(
        "With dedup.scope %s, one worker reads a whole scope and others stand by; scope partition "
        "spreads the work.\n",
        config.dedup.recipe().scope);
  }
}

}  // namespace

absl::Status Status(const ConnectorConfig& config, bool json) {
  ASSIGN_OR_RETURN(const Clients clients, Clients::For(config));
  absl::Status lag_problem;
  ASSIGN_OR_RETURN(const Json partitions,
                   ViewPartitions(config, *clients.cluster, clients.sink->ledger(), lag_problem));
  if (!lag_problem.ok()) Log(config.name).Warning("lag is unknown: ", lag_problem.message());
  if (json) {
    absl::PrintF("%s\n", Dump({{"connector", config.name},
                               {"scope", config.dedup.recipe().scope},
                               {"partitions", partitions}}));
  } else {
    PrintStatus(config, partitions);
  }
  return absl::OkStatus();
}

absl::Status ListDeadLetters(const ConnectorConfig& config, bool json,
                             absl::Span<const RecordPlace> only) {
  int64_t count = 0;
  RETURN_IF_ERROR(
      config.MakeSink()->ledger().ForEachDeadLetter([&](const DeadLetter& letter) -> absl::Status {
        if (!only.empty() &&
            !std::ranges::contains(only, RecordPlace{letter.partition, letter.offset}))
          return absl::OkStatus();
        ++count;
        if (json) {
          ASSIGN_OR_RETURN(const Json view, ViewLetter(config, letter));
          absl::PrintF("%s\n", Dump(view));
        } else {
          absl::PrintF("%s  %s\n    %s\n", letter.place(), Printable(letter.reason, 2000),
                       letter.value ? Printable(*letter.value, 200) : "(tombstone)");
        }
        return absl::OkStatus();
      }));
  if (!json) absl::PrintF("%s: %s\n", config.name, CountOfLetters(count));
  return absl::OkStatus();
}

}  // namespace oncesink::cli
