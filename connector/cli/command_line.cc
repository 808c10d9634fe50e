// The command line: its arguments, and the exit status.

#include <csignal>
#include <functional>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "clients/libraries.h"
#include "connector/cli/commands.h"
#include "connector/cli/completion.h"
#include "connector/cli/sinks.h"
#include "connector/cli/version.h"
#include "sinks/custom/custom.h"

namespace oncesink::cli {
namespace {

using Action = std::function<absl::Status(const ConnectorConfig&)>;

// How a command shows in the help.
struct About {
  std::string name;
  std::string help;
  std::string example;  // Without the program's name.
};

Exit ExitFor(std::string_view place, const absl::Status& status) {
  if (status.ok()) return kDone;
  Complain(place, status.message());
  return IsBadData(status) ? kBadUsage : kFailed;
}

class CommandLine {
 public:
  explicit CommandLine(std::vector<SinkType> sinks) : sinks_(std::move(sinks)) {
    app_.set_version_flag("--version", DescribeBuild, "Name the build and its libraries");
    app_.require_subcommand(1);
    app_.get_formatter()->enable_footer_formatting(false);
    AddInit();
    AddRun();
    AddReports();
    AddHealth();
    AddPreview();
    AddAudits();
    AddOffsets();
    AddLetters();
    AddLedger();
    AddConfig();
    AddCompletion();
    app_.footer(Example("run worker.json"));
  }

  Exit Run(int argc, char** argv) {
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
  static std::string Example(std::string_view words) {
    return absl::StrCat("Example:\n  oncesink ", words);
  }

  static CLI::App* Plain(CLI::App* parent, const About& about) {
    return parent->add_subcommand(about.name, about.help)->footer(Example(about.example));
  }

  CLI::App* Family(const About& about) { return Plain(&app_, about)->require_subcommand(1); }

  CLI::App* Command(CLI::App* parent, const About& about,
                    std::function<Exit(const WorkerFile&)> run) {
    CLI::App* command = Plain(parent, about);
    command->add_option("FILE", file_, "The worker's JSON file")->required();
    command->add_option("--connector", connector_, "Only this connector")->type_name("NAME");
    command->callback([this, run = std::move(run)] {
      const std::optional<WorkerFile> file = WorkerFile::Load(file_, sinks_);
      exit_ = file ? run(*file) : kBadUsage;
    });
    return command;
  }

  static Exit Apply(const Action& action, const ConnectorConfig& connector) {
    const absl::Status status = action(connector);
    return ExitFor(connector.name, {status.code(), connector.Explain(status)});
  }

  Exit ForEach(const WorkerFile& file, const Action& action) const {
    Exit exit = kDone;
    for (const ConnectorConfig& connector : file.Connectors(connector_, offline_, exit))
      exit = std::max(exit, Apply(action, connector));
    return exit;
  }

  CLI::App* Report(CLI::App* parent, const About& about, Action action) {
    return Command(parent, about, [this, action = std::move(action)](const WorkerFile& file) {
      return ForEach(file, action);
    });
  }

  // It never guesses which connector is meant.
  Exit ForTheOne(const WorkerFile& file, const Action& action) const {
    Exit exit = kDone;
    const std::vector<ConnectorConfig> all = file.Connectors(connector_, /*offline=*/false, exit);
    if (exit != kDone) return exit;
    if (all.size() == 1) return Apply(action, all[0]);
    Complain(file_, all.empty() ? "has no connectors"
                                : "has several connectors; choose one with --connector");
    return kBadUsage;
  }

  CLI::App* ForOne(CLI::App* parent, const About& about, Action action) {
    return Command(parent, about, [this, action = std::move(action)](const WorkerFile& file) {
      return ForTheOne(file, action);
    });
  }

  void AddConsent(CLI::App* command) {
    command->add_flag("-y,--yes", consent_.yes, "Do not ask");
    command->add_flag("--dry-run", consent_.dry_run, "Only show what would happen");
  }

  CLI::Option* AddRecords(CLI::App* command, const std::string& help) {
    const auto take = [this](const std::vector<std::string>& texts) {
      for (const std::string& text : texts)
        letters_.query.places.push_back(Parsed("--record", RecordPlace::Parse(text)));
    };
    return command->add_option_function<std::vector<std::string>>("--record", take, help)
        ->type_name("TOPIC:PARTITION:OFFSET")
        ->delimiter(',')
        ->allow_extra_args(false);
  }

  static CLI::Option* AddPlace(CLI::App* command, const std::string& flag, const std::string& help,
                               std::function<void(LogPlace)> take) {
    const auto parse = [flag, take = std::move(take)](const std::string& text) {
      take(Parsed(flag, LogPlace::Parse(text)));
    };
    return command->add_option_function<std::string>(flag, parse, help)
        ->type_name("earliest|latest|TIME|OFFSET");
  }

  template <typename T>
  static T Parsed(const std::string& flag, absl::StatusOr<T> value) {
    if (!value.ok()) throw CLI::ValidationError(flag, std::string(value.status().message()));
    return *std::move(value);
  }

  void AddRun() {
    CLI::App* run =
        Command(&app_, {"run", "Run the connectors", "run worker.json --log-format json"},
                [this](const WorkerFile& file) {
                  ConfigureLogs(log_format_ == "json" ? LogFormat::kJson : LogFormat::kText,
                                verbose_ ? LogLevel::kDebug : LogLevel::kInfo);
                  return cli::Run(file, {connector_, until_idle_, kVersion});
                });
    run->add_flag("--until-idle", until_idle_,
                  "End once all that is readable now is committed, and print the counts");
    run->add_option("--log-format", log_format_, "How to write logs")
        ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case));
    run->add_flag("-v,--verbose", verbose_, "Also log librdkafka's own messages");
  }

  void AddReports() {
    const Action check = [this](const ConnectorConfig& connector) {
      absl::PrintF("%s: ok     config\n", connector.name);
      return offline_ ? absl::OkStatus() : Check(connector);
    };
    Command(&app_,
            {"check", "Check the file, the brokers, the topics and the sink; change nothing",
             "check worker.json --offline"},
            [this, check](const WorkerFile& file) {
              const Exit own = ExitFor(file_, CheckWorker(file, offline_));
              return std::max(own, ForEach(file, check));
            })
        ->add_flag("--offline", offline_, "Check only the file");
    Report(
        &app_,
        {"status", "Show whether a connector runs, and each partition's position, lag and counts",
         "status worker.json --connector orders"},
        [this](const ConnectorConfig& connector) { return Status(connector, json_); })
        ->add_flag("--json", json_, "One JSON object a connector");
  }

  void AddHealth() {
    CLI::App* health =
        Plain(&app_, {"health", "Ask the probe of the worker that runs this file on this machine",
                      "health worker.json --ready"});
    health->add_option("FILE", file_, "The worker's JSON file")->required();
    health->add_flag("--ready", ready_, "Ask /readyz in place of /healthz");
    health->callback([this] { exit_ = ExitFor(file_, AskProbe(file_, ready_)); });
  }

  void AddCompletion() {
    CLI::App* completion = Plain(&app_, {"completion", "Print a shell's completions",
                                         "completion bash > /etc/bash_completion.d/oncesink"});
    completion->add_option("SHELL", shell_, "The shell")
        ->required()
        ->check(CLI::IsMember({"bash", "zsh", "fish"}));
    completion->callback(
        [this] { absl::PrintF("%s", CompletionScript(shell_, WordsOf(app_, ""))); });
  }

  static std::vector<CommandWords> WordsOf(const CLI::App& command, const std::string& path) {
    std::vector<CommandWords> all = {{path}};
    for (const CLI::Option* option : command.get_options())
      all[0].flags.append_range(option->get_lnames());
    for (const CLI::App* inner : command.get_subcommands(nullptr)) {
      all[0].commands.push_back(inner->get_name());
      all.append_range(
          WordsOf(*inner, absl::StrCat(path, path.empty() ? "" : " ", inner->get_name())));
    }
    return all;
  }

  void AddPreview() {
    CLI::App* preview =
        ForOne(&app_,
               {"preview", "Show what the next records would become; change nothing",
                "preview worker.json --from-file records.jsonl"},
               [this](const ConnectorConfig& connector) { return Preview(connector, preview_); });
    CLI::Option* file = preview
                            ->add_option("--from-file", preview_.file,
                                         "Read these values, one a line, in place of the topics")
                            ->type_name("RECORDS.jsonl");
    preview->add_option("--key", preview_.key, "The key of each of those")->needs(file);
    AddPlace(preview, "--from", "Where to read, in place of the ledger's positions",
             [this](LogPlace place) { preview_.from = std::move(place); })
        ->excludes(file);
    preview->add_option("--topic", preview_.topic,
                        "Only this topic, or the one that the file stands for");
    preview->add_option("--limit", preview_.limit, "The most records to show")
        ->capture_default_str()
        ->check(CLI::Range(1, 100'000));
    preview->add_flag("--steps", preview_.steps,
                      "Also show the record after each step of transform");
    preview->add_flag("--json", preview_.json, "One JSON object a record");
  }

  void AddOffsets() {
    CLI::App* offsets = Family(
        {"offsets", "Move a connector's positions", "offsets reset worker.json --to latest"});
    CLI::App* reset = ForOne(offsets,
                             {"reset", "Move positions forward or back",
                              "offsets reset worker.json --to 2026-03-01T00:00:00Z --keep-ids"},
                             [this](const ConnectorConfig& connector) {
                               return ResetOffsets(connector, reset_, consent_);
                             });
    AddPlace(reset, "--to", "Where to go", [this](LogPlace place) {
      reset_.to = std::move(place);
    })->required();
    reset->add_option("--topic", reset_.topic, "Only this topic");
    reset->add_option("--partition", reset_.partition, "Only this partition");
    reset->add_flag("--redeliver", reset_.redeliver, "Going back: forget the IDs delivered since")
        ->excludes(reset->add_flag("--keep-ids", reset_.keep_ids,
                                   "Going back: drop records whose IDs are remembered"));
    AddConsent(reset);
    CLI::App* skip =
        ForOne(offsets,
               {"skip", "Make a dead letter of the record on which a connector stopped",
                "offsets skip worker.json --record orders:0:42"},
               [this](const ConnectorConfig& connector) {
                 const std::vector<RecordPlace>& places = letters_.query.places;
                 return places.size() == 1 ? SkipRecord(connector, places[0])
                                           : BadData("skip one record at a time");
               });
    AddRecords(skip, "The record")->required();
  }

  void AddLetterQuery(CLI::App* command) {
    AddRecords(command, "Only this one; may be repeated");
    // An empty text, as from a variable that is not set, must not choose every letter.
    const auto not_empty = [](const std::string& text) { return text.empty() ? "is empty" : ""; };
    const auto add = [&](const std::string& flag, std::string& text, const std::string& help) {
      command
          ->add_option_function<std::string>(
              flag, [&text](const std::string& given) { text = given; }, help)
          ->check(not_empty);
    };
    add("--search", letters_.query.search, "Only those whose key, value or reason holds this text");
    add("--kind", letters_.query.kind, "Only those of this kind, as summary names it");
  }

  void AddLetters() {
    CLI::App* letters =
        Family({"dead-letters", "Look after rejected records", "dead-letters list worker.json"});
    CLI::App* list = Report(
        letters, {"list", "List them, with their reasons", "dead-letters list worker.json --json"},
        [this](const ConnectorConfig& connector) {
          return ListDeadLetters(connector, letters_.query, json_);
        });
    list->add_flag("--json", json_, "One JSON object a letter");
    CLI::App* summary = Report(
        letters, {"summary", "Count them, by kind of reason", "dead-letters summary worker.json"},
        [this](const ConnectorConfig& connector) {
          return SummarizeLetters(connector, letters_.query, json_);
        });
    summary->add_flag("--json", json_, "One JSON object a connector");
    CLI::App* replay = ForOne(letters,
                              {"replay", "Have them tried again, once the cause is mended",
                               "dead-letters replay worker.json --record orders:0:42"},
                              [this](const ConnectorConfig& connector) {
                                return ReplayLetters(connector, letters_, consent_);
                              });
    replay->add_flag("--force", letters_.force,
                     "Also those that may have been delivered since, and forgotten");
    replay
        ->add_option_function<std::string>(
            "--value", [this](const std::string& path) { letters_.value_file = path; },
            "Replay the one of --record with the value in this file, under its own ID")
        ->type_name("FILE");
    CLI::App* purge =
        ForOne(letters, {"purge", "Delete them for good", "dead-letters purge worker.json --yes"},
               [this](const ConnectorConfig& connector) {
                 return PurgeLetters(connector, letters_.query, consent_);
               });
    for (CLI::App* command : {list, summary, replay, purge}) AddLetterQuery(command);
    for (CLI::App* command : {replay, purge}) AddConsent(command);
  }

  void AddAudits() {
    ForOne(&app_,
           {"verify", "Compare the sink with the topic; change nothing", "verify worker.json"},
           [this](const ConnectorConfig& connector) { return Verify(connector, json_); })
        ->add_flag("--json", json_, "One JSON object");
    CLI::App* trace = ForOne(
        &app_,
        {"trace", "Show what became of every copy of one message; change nothing",
         "trace worker.json --id e-41 --since 24h"},
        [this](const ConnectorConfig& connector) { return Trace(connector, trace_, json_); });
    // CLI11 would split an ID that is written in brackets.
    trace
        ->add_option_function<std::string>(
            "--id", [this](const std::string& part) { trace_.id.push_back(part); },
            "The message's ID; repeat it for an ID of several parts")
        ->trigger_on_parse()
        ->required();
    trace
        ->add_option_function<std::string>(
            "--since",
            [this](const std::string& text) {
              trace_.since = Parsed("--since", audit::ParseSince(text));
            },
            "Read the topics only from then on; with 0, ask only the ledger")
        ->type_name("DURATION|TIME");
    trace->add_flag("--json", json_, "One JSON object a copy");
  }

  void AddInit() {
    CLI::App* init = Plain(
        &app_,
        {"init", "Sample a topic, and print a worker's file for it",
         "init --brokers $KAFKA_BOOTSTRAP --topic orders --sink $POSTGRES_URL > worker.json"});
    init->add_option("--brokers", init_.brokers, "Kafka's bootstrap servers")->required();
    init->add_option("--topic", init_.topic, "The topic to read")->required();
    init->add_option("--sink", init_.sink, "A postgresql://, redis://, http(s):// or kafka:// URL")
        ->type_name("URL")
        ->required();
    init->add_option("--table", init_.table,
                     "The Postgres table, if it is not named like the topic");
    init->add_option("--registry", init_.registry, "The schema registry")->type_name("URL");
    init->add_option("--kafka", init_.kafka, "Another librdkafka property; may be repeated")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    init->callback([this] { exit_ = ExitFor("init", Init(init_, sinks_)); });
  }

  void AddLedger() {
    CLI::App* ledger =
        Family({"ledger", "Look after a connector's stored state", "ledger sql worker.json"});
    Report(ledger,
           {"sql", "Print the DDL and grants for a DBA", "ledger sql worker.json > ledger.sql"},
           PrintLedgerSql);
    const auto add = [&](const About& about,
                         absl::Status (*change)(const ConnectorConfig&, Consent)) {
      AddConsent(ForOne(ledger, about, [this, change](const ConnectorConfig& connector) {
        return change(connector, consent_);
      }));
    };
    add({"forget-ids", "Empty the window, and accept a changed dedup.id or scope",
         "ledger forget-ids worker.json --connector orders"},
        ForgetIds);
    add({"replan", "Send requests or steps that are in doubt anew, as the config now makes them",
         "ledger replan worker.json --dry-run"},
        Replan);
    CLI::App* remove =
        Command(ledger,
                {"delete", "Remove the state of a connector that no worker runs any more",
                 "ledger delete worker.json --connector orders"},
                [this](const WorkerFile& file) { return RemoveLedger(file); });
    // CLI11 would take an empty name for no name, which means the connector's whole ledger.
    CLI::Option* topic = remove->add_option_function<std::string>(
        "--topic", [this](const std::string& name) { retired_topic_ = name; },
        "Only retire this topic, which the connector no longer reads; workers may go on running");
    remove
        ->add_option_function<std::string>(
            "--name", [this](const std::string& name) { other_ledger_ = name; },
            "Remove this ledger, whose connector is gone, from the store that the chosen one uses")
        ->excludes(topic);
    AddConsent(remove);
  }

  Exit RemoveLedger(const WorkerFile& file) const {
    if (connector_ && !retired_topic_ && !other_ledger_) {
      const auto deleted = file.FindDeleted(*connector_);
      if (!deleted.ok()) return ExitFor(*connector_, deleted.status());
      if (*deleted != nullptr) {
        return Apply(
            [&](const ConnectorConfig& gone) {
              return DeleteLedgerOfDeleted(file, gone, consent_);
            },
            *(*deleted)->config);
      }
    }
    const Exit exit = ForTheOne(file, [&](const ConnectorConfig& connector) {
      if (retired_topic_) return RetireTopic(connector, *retired_topic_, consent_);
      if (other_ledger_) return DeleteLedgerBeside(file, connector, *other_ledger_, consent_);
      return DeleteLedger(connector, consent_);
    });
    if (exit == kBadUsage && connector_ && !retired_topic_ && !other_ledger_) {
      Complain(file_,
               "for a connector that was taken out of the file, give its name with --name, and "
               "choose a connector that keeps its ledger in the same store");
    }
    return exit;
  }

  void AddConfig() {
    CLI::App* import = Plain(&app_, {"import", "Translate the config of a Kafka Connect sink",
                                     "import jdbc-sink.json > worker.json"});
    import
        ->add_option("CONNECT.json", file_,
                     "As Connect's API takes or gives it, or a .properties file")
        ->required();
    import->add_option("--name", import_name_,
                       "The connector's name in Connect, if the file lacks it");
    import->callback([this] { exit_ = ExitFor(file_, Import(file_, import_name_)); });
    CLI::App* config = Family({"config", "Describe the config file", "config reference"});
    Plain(config, {"reference", "Print every key, as Markdown", "config reference | less"})
        ->callback([this] { absl::PrintF("%s", ConfigReference(sinks_)); });
    Plain(config, {"schema", "Print the JSON Schema", "config schema > oncesink.schema.json"})
        ->callback([this] { absl::PrintF("%s", ConfigSchema(sinks_)); });
  }

  const std::vector<SinkType> sinks_;
  CLI::App app_{"Moves Kafka records into a sink so that each message takes effect once.",
                "oncesink"};
  Exit exit_ = kDone;

  std::string file_;
  std::optional<std::string> connector_;
  std::string shell_;
  std::string log_format_ = "text";
  ReplayRequest letters_;
  init::Request init_;
  audit::TraceRequest trace_;
  PreviewRequest preview_;
  ResetRequest reset_;
  Consent consent_;
  std::optional<std::string> retired_topic_;
  std::optional<std::string> other_ledger_;
  std::optional<std::string> import_name_;
  bool until_idle_ = false;
  bool verbose_ = false;
  bool offline_ = false;
  bool json_ = false;
  bool ready_ = false;
};

std::vector<SinkType> AllSinks(const std::vector<sdk::SinkType>& custom) {
  std::vector<SinkType> sinks = BuiltInSinks();
  for (const sdk::SinkType& type : custom) {
    if (const absl::Status name = config::CheckName(type.name); !name.ok())
      throw std::invalid_argument(absl::StrCat("a sink's type: ", name.message()));
    if (std::ranges::contains(sinks, type.name, &SinkType::name))
      throw std::invalid_argument(absl::StrCat("there is a sink of type ", type.name, " already"));
    sinks.push_back(custom_sink::TypeOf(type));
  }
  return sinks;
}

}  // namespace
}  // namespace oncesink::cli

void oncesink::sdk::Main(int argc, char** argv, const std::vector<SinkType>& sinks) try {
  // A dropped connection must be an error code, not the end of the process.
  std::signal(SIGPIPE, SIG_IGN);
  AdaptLibrariesToSystem();
  cli::Quit(cli::CommandLine(cli::AllSinks(sinks)).Run(argc, argv));
} catch (const std::exception& error) {
  std::fprintf(stderr, "oncesink: %s\n", error.what());
  cli::Quit(cli::kFailed);
}
