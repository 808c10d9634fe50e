#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "clients/kafka/age.h"
#include "connector/api/server.h"
#include "connector/audit/sample.h"
#include "connector/cli/commands.h"
#include "connector/errors/kafka_error_topic.h"
#include "connector/repair/clients.h"
#include "connector/source/log_places.h"
#include "connector/task/unread.h"
#include "dedup/space.h"

namespace oncesink::cli {
namespace {

absl::StatusOr<std::string> CheckLedger(const ConnectorConfig& config,
                                        absl::Span<const Topic> topics, const Clients& clients,
                                        absl::FunctionRef<void(std::string_view)> note) {
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, clients.sink->ledger().Read());
  if (!state) {
    RETURN_IF_ERROR(FirstPositions(config, topics, *clients.cluster).status());
    return "the first run will make it";
  }
  RETURN_IF_ERROR(CheckRecipe(state->recipe, config.dedup.recipe()));
  RETURN_IF_ERROR(clients.cluster->GroupOffsets(config.group, PartitionsOf(topics)).status());
  RETURN_IF_ERROR(CheckAgainstLog(PositionsIn(*state, topics), topics, *clients.cluster));
  std::vector<Position> unread;
  for (const Partition& partition : AllScopes(config.dedup.sharing(), topics, state).unread())
    unread.push_back(state->Find(partition)->position);
  RETURN_IF_ERROR(CheckNothingUnderWay(config, unread));
  const absl::Status backlog =
      CheckNoBacklog(unread, AskAboutUnread(UnreadTopics(config, state), *clients.cluster));
  if (!backlog.ok() && config.dedup.ttl != absl::InfiniteDuration()) note(config.Explain(backlog));
  return "every position is in its log";
}

}  // namespace

absl::Status CheckWorker(const WorkerFile& file, bool offline) {
  if (file.config.api && !offline) RETURN_IF_ERROR(api::CheckCertificate(*file.config.api));
  if (file.config.connectors.empty()) absl::PrintF("%s: ok     config\n", file.path);
  return absl::OkStatus();
}

absl::Status Check(const ConnectorConfig& config) {
  ASSIGN_OR_RETURN(const Clients clients, Clients::For(config, /*only_checking=*/true));
  int failures = 0;
  const auto report = [&](std::string_view what, const absl::StatusOr<std::string>& result) {
    if (!result.ok()) ++failures;
    absl::PrintF("%s: %-6s %s: %s\n", config.name, result.ok() ? "ok" : "FAILED", what,
                 Presentable(result.ok() ? *result : config.Explain(result.status())));
  };
  const auto note = [&](std::string_view text) {
    absl::PrintF("%s: note   %s\n", config.name, Presentable(text));
  };

  const auto warn = [&](std::string_view text) {
    absl::PrintF("%s: warning %s\n", config.name, Presentable(text));
  };

  const absl::StatusOr<std::vector<Topic>> topics = RequireTopics(config, *clients.cluster);
  if (topics.ok()) {
    report("topics", absl::StrCat(topics->size(), " found, with ",
                                  Counted(PartitionsOf(*topics).size(), "partition")));
  } else {
    report("topics", topics.status());
  }

  const absl::StatusOr<std::vector<std::string>> notes =
      clients.sink->Check(config.TopicsAtSink(topics.ok() ? NamesOf(*topics) : config.topics));
  report("sink", notes.ok() ? absl::StatusOr<std::string>("ready for records") : notes.status());
  std::ranges::for_each(notes.value_or(std::vector<std::string>()), note);

  if (const absl::Status folder = WindowSpace(config.dedup, config.ledger.name).CheckFolder();
      config.dedup.enabled() && !folder.ok()) {
    // Most windows never need the default one.
    if (config.dedup.dir.empty()) {
      note(folder.message());
    } else {
      report("dedup.dir", folder);
    }
  }

  if (config.registry) {
    const absl::Status answers = RegistryClient(*config.registry).Probe();
    report("schema_registry", answers.ok() ? absl::StatusOr<std::string>("it answers") : answers);
  }
  if (topics.ok() && failures == 0) {
    const absl::StatusOr<std::string> warning = audit::WarnOfWrongId(config, *clients.cluster);
    if (!warning.ok())
      note(absl::StrCat("recent records could not be read: ", config.Explain(warning.status())));
    if (!warning.value_or("").empty()) warn(*warning);
  }
  if (!config.error_topic.empty()) report("errors.topic", KafkaErrorTopic(config, 0).Check());

  if (failures == 0) report("ledger", CheckLedger(config, *topics, clients, note));
  // The ledger may be on the same brokers.
  for (const std::optional<std::string>& warning :
       std::set{kafka::WarnOfOldBrokers(clients.cluster->client()),
                kafka::WarnOfGroupProtocol(clients.cluster->client(), config.kafka),
                clients.sink->ledger().WarnOfAge()}) {
    if (warning) warn(*warning);
  }
  return failures == 0 ? absl::OkStatus() : NeedsOperator("the check failed");
}

}  // namespace oncesink::cli
