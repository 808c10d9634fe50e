// The command line: its arguments, and the exit status.

#include <csignal>
#include <functional>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "connector/cli/commands.h"
#include "connector/cli/sinks.h"
#include "connector/worker/worker.h"

namespace oncesink::cli {
namespace {

enum Exit : int { kDone = 0, kFailed = 1, kBadUsage = 2 };

using Connectors = absl::Span<const ConnectorConfig>;
using Action = std::function<absl::Status(const ConnectorConfig&)>;

void Complain(std::string_view place, std::string_view message) {
  std::fflush(stdout);
  absl::FPrintF(stderr, "%s: %s\n", Printable(place, 500), Presentable(message));
}

Exit ForEach(Connectors connectors, const Action& action) {
  Exit exit = kDone;
  for (const ConnectorConfig& connector : connectors) {
    const absl::Status status = action(connector);
    if (status.ok()) continue;
    Complain(connector.name, connector.Explain(status));
    exit = std::max(exit, IsBadData(status) ? kBadUsage : kFailed);
  }
  return exit;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "oncesink " ONCESINK_VERSION);
    app_.require_subcommand(1);
    AddRun();
    AddReports();
    AddOffsets();
    AddLedger();
    CLI::App* config = Family("config", "Describe the config file");
    config->add_subcommand("reference", "Print every key, as Markdown")->callback([this] {
      absl::PrintF("%s", ConfigReference(sinks_));
    });
    config->add_subcommand("schema", "Print the JSON Schema")->callback([this] {
      absl::PrintF("%s", ConfigSchema(sinks_));
    });
  }

  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (std::string_view(error.what()).contains("subcommand is required")) {
        const int word = app_.get_subcommands().empty() ? 1 : 2;
        if (argc > word)
          Complain("oncesink", absl::StrCat(Quoted(argv[word]), " is not a command"));
        absl::FPrintF(stderr, "%s", app_.help());
        return kBadUsage;
      }
      return app_.exit(error) == 0 ? kDone : kBadUsage;
    }
    return exit_;
  }

 private:
  CLI::App* Family(const std::string& name, const std::string& help) {
    return app_.add_subcommand(name, help)->require_subcommand(1);
  }

  CLI::App* Command(CLI::App* parent, const std::string& name, const std::string& help,
                    std::function<Exit(Connectors)> run) {
    CLI::App* command = parent->add_subcommand(name, help);
    command->add_option("FILE", file_, "The worker's JSON file")->required();
    command->add_option("--connector", connector_, "Only this connector")->type_name("NAME");
    command->callback([this, run = std::move(run)] {
      const std::optional<std::vector<ConnectorConfig>> connectors = Load();
      exit_ = connectors ? run(*connectors) : kBadUsage;
    });
    return command;
  }

  CLI::App* Report(CLI::App* parent, const std::string& name, const std::string& help,
                   Action action) {
    return Command(parent, name, help,
                   [action = std::move(action)](Connectors all) { return ForEach(all, action); });
  }

  // A change never guesses which connector is meant.
  CLI::App* Change(CLI::App* parent, const std::string& name, const std::string& help,
                   Action action) {
    return Command(parent, name, help, [this, action = std::move(action)](Connectors all) {
      if (all.size() == 1) return ForEach(all, action);
      Complain(file_, "has several connectors; choose one with --connector");
      return kBadUsage;
    });
  }

  void AddConsent(CLI::App* command) {
    command->add_flag("-y,--yes", consent_.yes, "Do not ask");
    command->add_flag("--dry-run", consent_.dry_run, "Only show what would happen");
  }

  void AddRun() {
    CLI::App* run = Command(&app_, "run", "Run the connectors", [this](Connectors all) {
      ConfigureLogs(log_format_ == "json" ? LogFormat::kJson : LogFormat::kText,
                    verbose_ ? LogLevel::kDebug : LogLevel::kInfo);
      return RunWorker(all, until_idle_) ? kDone : kFailed;
    });
    run->add_flag("--until-idle", until_idle_,
                  "End once all that is readable now is committed, and print the counts");
    run->add_option("--log-format", log_format_, "How to write logs")
        ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case));
    run->add_flag("-v,--verbose", verbose_, "Also log librdkafka's own messages");
  }

  void AddReports() {
    Report(&app_, "check", "Check the file, the brokers, the topics and the sink; change nothing",
           [this](const ConnectorConfig& connector) {
             absl::PrintF("%s: ok     config\n", connector.name);
             return offline_ ? absl::OkStatus() : Check(connector);
           })
        ->add_flag("--offline", offline_, "Check only the file");
    Report(&app_, "status", "Show each partition's position, lag, counts and owner",
           [this](const ConnectorConfig& connector) { return Status(connector, json_); })
        ->add_flag("--json", json_, "One JSON object a connector");
    CLI::App* list =
        Report(Family("dead-letters", "Look at rejected records"), "list",
               "List them, with their reasons", [this](const ConnectorConfig& connector) {
                 return ListDeadLetters(connector, json_, record_);
               });
    list->add_flag("--json", json_, "One JSON object a letter");
    list->add_option("--record", record_, "Only this one")->type_name("TOPIC:PARTITION:OFFSET");
  }

  void AddOffsets() {
    CLI::App* offsets = Family("offsets", "Move a connector's positions");
    CLI::App* reset = Change(offsets, "reset", "Move positions forward or back",
                             [this](const ConnectorConfig& connector) {
                               const absl::StatusOr<LogPlace> to = LogPlace::Parse(to_);
                               if (!to.ok()) return At("--to", to.status());
                               reset_.to = *to;
                               return ResetOffsets(connector, reset_, consent_);
                             });
    reset->add_option("--to", to_, "Where to go")
        ->type_name("earliest|latest|TIME|OFFSET")
        ->required();
    reset->add_option("--topic", reset_.topic, "Only this topic");
    reset->add_option("--partition", reset_.partition, "Only this partition");
    reset->add_flag("--redeliver", reset_.redeliver, "Going back: forget the IDs delivered since")
        ->excludes(reset->add_flag("--keep-ids", reset_.keep_ids,
                                   "Going back: drop records whose IDs are remembered"));
    AddConsent(reset);
    Change(offsets, "skip", "Make a dead letter of the record on which a connector stopped",
           [this](const ConnectorConfig& connector) { return SkipRecord(connector, record_); })
        ->add_option("--record", record_, "The record")
        ->type_name("TOPIC:PARTITION:OFFSET")
        ->required();
  }

  void AddLedger() {
    CLI::App* ledger = Family("ledger", "Look after a connector's stored state");
    Report(ledger, "sql", "Print the DDL and grants for a DBA", PrintLedgerSql);
    AddConsent(Change(
        ledger, "forget-ids", "Empty the window, and accept a changed dedup.id or scope",
        [this](const ConnectorConfig& connector) { return ForgetIds(connector, consent_); }));
    AddConsent(Change(
        ledger, "replan", "Send HTTP requests that are in doubt anew, as the config now makes them",
        [this](const ConnectorConfig& connector) { return Replan(connector, consent_); }));
  }

  std::optional<std::vector<ConnectorConfig>> Load() const {
    config::Problems problems;
    std::optional<WorkerConfig> worker;
    if (const absl::StatusOr<std::string> text = config::ReadSmallFile(file_); text.ok()) {
      worker = ParseWorkerConfig(*text, sinks_, problems);
    } else {
      problems.emplace_back(text.status().message());
    }
    for (const std::string& problem : problems) Complain(file_, problem);
    if (!worker) return std::nullopt;

    std::vector<std::string> names;
    for (ConnectorConfig& connector : worker->connectors) {
      connector.command_target = worker->connectors.size() > 1
                                     ? absl::StrCat(file_, " --connector ", connector.name)
                                     : file_;
      names.push_back(connector.name);
    }
    std::erase_if(worker->connectors,
                  [&](const ConnectorConfig& c) { return c.name != connector_.value_or(c.name); });
    if (!worker->connectors.empty()) return std::move(worker->connectors);
    Complain(file_, absl::StrCat("has no connector ", Quoted(*connector_), ", only ",
                                 absl::StrJoin(names, ", ")));
    return std::nullopt;
  }

  const std::vector<SinkType> sinks_ = BuiltInSinks();
  CLI::App app_{"Moves Kafka records into a sink so that each message takes effect once.",
                "oncesink"};
  Exit exit_ = kDone;

  std::string file_;
  std::optional<std::string> connector_;
  std::string log_format_ = "text";
  std::string record_;
  std::string to_;
  ResetRequest reset_;
  Consent consent_;
  bool until_idle_ = false;
  bool verbose_ = false;
  bool offline_ = false;
  bool json_ = false;
};

}  // namespace
}  // namespace oncesink::cli

int main(int argc, char** argv) try {
  // A dropped connection must be an error code, not the end of the process.
  std::signal(SIGPIPE, SIG_IGN);
  const int status = oncesink::cli::CommandLine().Run(argc, argv);
  // Libraries' exit handlers would pull the ground from under a Kafka handle that is still closing.
  std::_Exit(std::fflush(stdout) == 0 ? status : oncesink::cli::kFailed);
} catch (const std::exception& error) {
  std::fprintf(stderr, "oncesink: %s\n", error.what());
  return oncesink::cli::kFailed;
}
