// `ledger delete`, also for a connector that no longer exists.

#include <functional>

#include "absl/strings/str_format.h"
#include "config/types.h"
#include "connector/cli/commands.h"
#include "connector/config_checks.h"
#include "connector/repair/clients.h"

namespace oncesink::cli {
namespace {

// Returns whether the ledger is gone. `check_again` is given for a connector that was deleted, and
// runs once the user has agreed.
absl::StatusOr<bool> Delete(const ConnectorConfig& config, Consent consent,
                            const std::function<absl::Status()>& check_again = nullptr) {
  ASSIGN_OR_RETURN(const Clients clients, Clients::For(config));
  Repair repair(config, *clients.cluster, clients.sink->ledger());
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, clients.sink->ledger().Read());
  if (!state) {
    absl::PrintF("%s: there is no ledger named %s.\n", config.name, config.ledger.name);
    if (!check_again) return true;
    // This shell's variables may lead to another store than the workers' do.
    absl::PrintF("The cluster will forget the connector's config.\n");
    return Confirm(consent);
  }
  RETURN_IF_ERROR(check_again ? repair.AwaitRetired() : repair.CheckRetired());
  ASSIGN_OR_RETURN(const int64_t letters, clients.sink->ledger().CountDeadLetters());
  absl::PrintF(
      "%s: ledger %s will lose the positions of %d partitions, every remembered ID, and %s. What "
      "was delivered stays.\n",
      config.name, config.ledger.name, state->partitions.size(), CountOfLetters(letters));
  if (config.start && config.start->kind != LogPlace::Kind::kGroup)
    absl::PrintF(
        "The connector has a start key, so a worker that runs it again will begin anew from "
        "there.\n");
  ASSIGN_OR_RETURN(const bool confirmed, Confirm(consent));
  if (!confirmed) return false;
  if (check_again) RETURN_IF_ERROR(check_again());
  RETURN_IF_ERROR(repair.DeleteLedger());
  absl::PrintF(
      "Done. Group %s keeps its offsets until Kafka expires them, so that the connector starts "
      "anew only with a start key.\n",
      config.group);
  return true;
}

}  // namespace

absl::Status DeleteLedger(const ConnectorConfig& config, Consent consent) {
  return Delete(config, consent).status();
}

absl::Status DeleteLedgerOfDeleted(const WorkerFile& file, const ConnectorConfig& config,
                                   Consent consent) {
  const auto check_again = [&] -> absl::Status {
    ASSIGN_OR_RETURN(const auto deleted, file.FindDeleted(config.name));
    if (deleted != nullptr) return absl::OkStatus();
    return NeedsOperator("the connector has just been made again, so its ledger stays");
  };
  ASSIGN_OR_RETURN(const bool is_gone, Delete(config, consent, check_again));
  return is_gone ? cluster::ForgetDeleted(file.config, config.name) : absl::OkStatus();
}

absl::Status DeleteLedgerBeside(const WorkerFile& file, const ConnectorConfig& neighbour,
                                const std::string& name, Consent consent) {
  RETURN_IF_ERROR(At("--name", config::CheckName(name)));
  ConnectorConfig gone = neighbour;
  gone.name = gone.ledger.name = name;
  gone.group = DefaultGroupOf(name);
  gone.start.reset();
  Exit exit = kDone;
  for (const ConnectorConfig& other : file.Connectors(std::nullopt, /*offline=*/false, exit)) {
    if (other.ledger.name == name)
      return BadData("--name: that is the ledger of connector ", other.name,
                     "; to delete it, pass only --connector ", other.name);
  }
  if (exit != kDone) return NeedsOperator("cannot tell whether a connector still has that ledger");
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, gone.MakeSink()->ledger().Read());
  if (state) return DeleteLedger(gone, consent);
  return NeedsOperator("this connector's store has no ledger named ", name,
                       "; check the name, or choose a connector that uses the right store");
}

}  // namespace oncesink::cli
