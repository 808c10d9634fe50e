// The commands that change a ledger.

#include <unistd.h>

#include <iostream>

#include "absl/strings/ascii.h"
#include "connector/cli/commands.h"
#include "connector/cli/table.h"
#include "connector/repair/clients.h"
#include "connector/source/kafka_reader.h"

namespace oncesink::cli {
namespace {

std::string Effect(const ResetStep& step, bool drops_remembered) {
  if (step.recreated) return "moves to the recreated topic";
  if (step.goes_back()) {
    return absl::StrCat("reads ", Distance(step.to, step.from.next), " offsets again, and ",
                        drops_remembered
                            ? "delivers again all but those whose IDs are still remembered"
                            : "delivers them again");
  }
  if (step.to == step.from.next) return "none";
  return absl::StrCat(
      "never delivers ", Distance(step.from.next, step.to), " offsets",
      step.deleted > 0 ? absl::StrCat(", of which ", step.deleted, " are already deleted") : "");
}

}  // namespace

absl::StatusOr<bool> Confirm(Consent consent) {
  if (consent.dry_run) absl::PrintF("Nothing was changed.\n");
  if (consent.dry_run || consent.yes) return !consent.dry_run;
  absl::PrintF("Go ahead? [y/N] ");
  std::fflush(stdout);
  std::string answer;
  if (!std::getline(std::cin, answer) || isatty(STDIN_FILENO) == 0) absl::PrintF("\n");
  answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(answer));
  if (answer == "y" || answer == "yes") return true;
  return NeedsOperator("nothing was changed; answer y, or pass --yes");
}

absl::Status ResetOffsets(const ConnectorConfig& config, const ResetRequest& request,
                          Consent consent) {
  ASSIGN_OR_RETURN(const Clients clients, Clients::For(config));
  Repair repair(config, *clients.cluster, clients.sink->ledger());
  ASSIGN_OR_RETURN(const std::vector<ResetStep> plan, repair.PlanReset(request));
  std::vector<Row> rows = {{"PARTITION", "FROM", "TO", "EFFECT"}};
  for (const ResetStep& step : plan) {
    rows.push_back({absl::StrCat(step.from.partition), absl::StrCat(step.from.next),
                    absl::StrCat(step.to),
                    Effect(step, request.keep_ids && config.dedup.enabled())});
  }
  PrintTable(rows);
  ASSIGN_OR_RETURN(const bool confirmed, Confirm(consent));
  if (!confirmed) return absl::OkStatus();
  RETURN_IF_ERROR(repair.Reset(request, plan));
  absl::PrintF(
      "Done. Running workers go on from there; restart the connector where it has stopped.\n");
  return absl::OkStatus();
}

absl::Status SkipRecord(const ConnectorConfig& config, const RecordPlace& place) {
  ASSIGN_OR_RETURN(const Clients clients, Clients::For(config));
  KafkaReader reader(config, nullptr);
  RETURN_IF_ERROR(
      Repair(config, *clients.cluster, clients.sink->ledger()).SkipRecord(place, reader));
  absl::PrintF("%v:%d is now a dead letter. Restart the connector.\n", place.partition,
               std::to_underlying(place.offset));
  return absl::OkStatus();
}

absl::Status RetireTopic(const ConnectorConfig& config, const std::string& topic, Consent consent) {
  ASSIGN_OR_RETURN(const Clients clients, Clients::For(config));
  Repair repair(config, *clients.cluster, clients.sink->ledger());
  ASSIGN_OR_RETURN(const std::vector<Position> positions, repair.PlanRetirement(topic));
  absl::PrintF("%s: topic %s will be retired. %s\n", config.name, topic,
               config.dedup.sharing() == ScopeKind::kConnector
                   ? "Its IDs count until they expire, and its backlog no longer holds that up."
                   : "The IDs that it delivered will be forgotten.");
  absl::PrintF(
      "Its dead letters stay. If it is ever read again, it goes on where it stands, and copies in "
      "it may be delivered again.\n");
  if (std::ranges::any_of(positions, HasUnfinished) ||
      std::ranges::any_of(positions, &Position::has_replays))
    absl::PrintF(
        "It has requests in doubt or letters marked for replay, which nobody will finish. Their "
        "IDs do not count.\n");
  ASSIGN_OR_RETURN(const bool confirmed, Confirm(consent));
  if (!confirmed) return absl::OkStatus();
  RETURN_IF_ERROR(repair.RetireTopic(topic));
  absl::PrintF(
      "Done. If the topic has stopped the connector, restart that. A worker that still lists the "
      "topic goes on reading it.\n");
  return absl::OkStatus();
}

absl::Status ForgetIds(const ConnectorConfig& config, Consent consent) {
  absl::PrintF(
      "%s will forget every ID: a copy of a message that is already delivered will be delivered "
      "again.\n",
      config.name);
  ASSIGN_OR_RETURN(const bool confirmed, Confirm(consent));
  if (!confirmed) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Clients clients, Clients::For(config));
  RETURN_IF_ERROR(Repair(config, *clients.cluster, clients.sink->ledger()).ForgetIds());
  absl::PrintF("Done.\n");
  return absl::OkStatus();
}

absl::Status Replan(const ConnectorConfig& config, Consent consent) {
  ASSIGN_OR_RETURN(const Clients clients, Clients::For(config));
  Repair repair(config, *clients.cluster, clients.sink->ledger());
  ASSIGN_OR_RETURN(const int64_t in_doubt, repair.CountInDoubt());
  absl::PrintF(
      "%s: %d records may have been sent with no answer stored. They will be sent under new keys, "
      "so any that did arrive will take effect twice.\n",
      config.name, in_doubt);
  ASSIGN_OR_RETURN(const bool confirmed, Confirm(consent));
  if (!confirmed) return absl::OkStatus();
  RETURN_IF_ERROR(repair.Replan());
  absl::PrintF("Done. Restart the connector.\n");
  return absl::OkStatus();
}

absl::Status PrintLedgerSql(const ConnectorConfig& config) {
  const std::string sql = config.sink.ledger_sql ? config.sink.ledger_sql(config.ledger) : "";
  if (sql.empty()) return BadData("this sink's ledger is not in Postgres, and needs no SQL");
  absl::PrintF("%s", sql);
  return absl::OkStatus();
}

}  // namespace oncesink::cli
