#include "tests/simulation/world.h"

#include <algorithm>
#include <filesystem>
#include <list>

#include "absl/strings/str_join.h"
#include "connector/repair/repair.h"
#include "connector/task/task.h"
#include "tests/simulation/endpoint.h"
#include "tests/simulation/kafka.h"
#include "tests/simulation/scenario.h"
#include "tests/simulation/worker.h"
#include "tests/unit/fake_kafka.h"

namespace oncesink::simulation {
namespace {

using Kind = audit::Sent::Kind;

constexpr absl::Duration kHostileFor = absl::Seconds(40);
constexpr absl::Duration kHealedWithin = absl::Minutes(2);
constexpr absl::Duration kLongestStop = absl::Seconds(12);
constexpr absl::Duration kSettledWithin = absl::Seconds(30);
constexpr size_t kMostPartitions = 4;  // Besides the first of each further topic.
constexpr const char* kLedger = "orders";

class World {
 public:
  World(uint64_t seed, bool narrates, std::string disk)
      : disk_(std::move(disk)), fate_(seed, narrates), scenario_(fate_, seed) {
    database_.stages = scenario_.stages;
    database_.shared_rows = scenario_.shared_rows;
    broker_.logs.resize(scenario_.topics + fate_.Below(kMostPartitions - 1));
    fate_.Tell("TTL ", scenario_.promise.ttl.value_or(absl::ZeroDuration()), ", scope ",
               scenario_.scope, ", ", scenario_.topics, " topics", ", HTTP order ",
               scenario_.http_order.value_or("(no HTTP)"));
  }

  std::vector<std::string> Run() && {
    while (fate_.now < kHostileFor && problems_.empty()) {
      Tick();
      if (!scenario_.http_order && fate_.OneIn(150)) Audit(/*has_healed=*/false);
    }
    Heal();
    if (scenario_.topics > 1) FinishRollout();
    // The letters that are left get their last chance on a quiet system.
    for (const bool replays : {false, true}) {
      if (replays) Replay();
      for (const absl::Duration deadline = fate_.now + kHealedWithin;
           !IsDone() && fate_.now < deadline && problems_.empty();)
        RunFor(absl::Seconds(1));
    }
    if (!IsDone() && problems_.empty()) problems_.emplace_back("no progress after healing");
    Audit(/*has_healed=*/true);
    return std::move(problems_);
  }

 private:
  // The keys that an operator may change between two starts are chosen anew for each.
  ConnectorConfig Configure(Process& process) {
    ConnectorConfig config = {.name = process.name, .topics = topics_, .ledger = {kLedger}};
    config.filter = filter_;
    if (const std::optional<absl::Duration> ttl = scenario_.promise.ttl)
      config.dedup = {{*Selector::Parse("value.id")}, *ttl, scenario_.scope};
    if (!disk_.empty()) {
      config.dedup.dir = disk_;
      config.dedup.max_memory = 50 << fate_.Below(7);
    }
    config.batch = {
        1 + fate_.Below(20), 1 << 20,
        fate_.OneIn(4) || scenario_.stages ? fate_.UpTo(absl::Seconds(2)) : absl::ZeroDuration()};
    const int64_t concurrency = 1 + fate_.Below(6);
    const int64_t per_request = scenario_.http_groups ? 2 + fate_.Below(4) : 1;
    config.sink =
        scenario_.http_order
            ? endpoint_.SinkFor(
                  process,
                  absl::StrFormat(R"("order": "%s", "concurrency": %d, "records_per_request": %d)",
                                  *scenario_.http_order, concurrency, per_request))
            : database_.SinkFor(process);
    if (config.sink.writes_side_by_side && config.dedup.sharing() != ScopeKind::kPartition)
      config.tasks = 1 + fate_.Below(4);
    return config;
  }

  void RunFor(absl::Duration duration) {
    for (const absl::Duration end = fate_.now + duration; fate_.now < end;) Tick();
  }

  void Tick() {
    fate_.now += fate_.UpTo(absl::Milliseconds(150));
    if (fate_.is_hostile) {
      Produce();
      HarmServers();
      if (fate_.OneIn(100)) Replay();
      if (scenario_.rewinds && fate_.OneIn(150)) Rewind();
      if (scenario_.topics > 1 && fate_.OneIn(60)) EditTopics();
      if (scenario_.topics > 1 && fate_.OneIn(150)) Retire();
    }
    coordinator_.Tick();
    if (depth_ == 0)
      workers_.remove_if([](const Worker& worker) { return worker.process.is_dead; });
    const auto alive = std::ranges::count(
        workers_, false, [](const Worker& worker) { return worker.process.is_dead; });
    if (alive < scenario_.workers && fate_.OneIn(5)) StartWorker();
    for (Worker& worker : workers_) {
      if (worker.is_in_a_call || worker.process.is_dead || fate_.now < worker.frozen_until)
        continue;
      Harm(worker);
      Step(worker);
    }
  }

  void Produce() {
    const auto partition = static_cast<int>(fate_.Below(std::ssize(broker_.logs)));
    Broker::Log& log = broker_.logs[partition];
    if (log.open_at && fate_.OneIn(20))
      broker_.EndTransaction(partition, /*commits=*/!fate_.OneIn(3));
    if (!log.open_at && fate_.OneIn(40)) log.open_at = log.entries.size();
    if (!fate_.OneIn(5)) return;
    for (int64_t count = 1 + fate_.Below(4); count > 0; --count) {
      const int64_t id =
          fate_.OneIn(2) ? ++newest_id_ : newest_id_ - fate_.Below(fate_.OneIn(2) ? 5 : 40);
      const Kind kind = fate_.OneIn(10)   ? Kind::kRefusable
                        : fate_.OneIn(20) ? Kind::kFiltered
                                          : Kind::kGood;
      const absl::Duration error =
          fate_.OneIn(8) ? fate_.UpTo(absl::Seconds(40)) - absl::Seconds(20) : absl::ZeroDuration();
      broker_.Append(partition, {absl::StrCat(id), kind,
                                 absl::Floor(fate_.now + error, absl::Milliseconds(1)), fate_.now});
    }
  }

  void HarmServers() {
    const auto take_down = [this](absl::Duration& until, std::string_view what) {
      until = fate_.now + fate_.UpTo(kLongestStop);
      fate_.Tell(what, " until ", until);
    };
    if (fate_.Strikes(400)) take_down(broker_.down_until, "the broker is down");
    if (fate_.Strikes(400)) take_down(database_.down_until, "the database is down");
    if (fate_.Strikes(100))
      take_down(broker_.logs[fate_.Below(std::ssize(broker_.logs))].stalled_until,
                "a partition stalls");
    if (fate_.Strikes(100)) coordinator_.Rebalance();
    if (fate_.Strikes(300) && broker_.logs.size() < kMostPartitions + scenario_.topics - 1)
      broker_.logs.emplace_back();
    if (fate_.OneIn(200)) database_.refuses = !database_.refuses;
    // Requests that have been sent would not be rolled back with their ledger.
    if (scenario_.http_order) return;
    if (fate_.OneIn(25)) replica_ = database_.contents;
    if (!fate_.Strikes(150)) return;
    fate_.Tell("the database fails over");
    database_.FailOver(replica_);
  }

  void Harm(Worker& worker) {
    if (fate_.Strikes(400)) Kill(worker);
    if (fate_.Strikes(600)) worker.task.Stop();
    if (fate_.Strikes(200)) worker.process.skew = fate_.UpTo(scenario_.promise.clocks_differ_by);
    if (!fate_.Strikes(300)) return;
    worker.frozen_until = fate_.now + fate_.UpTo(kLongestStop);
    fate_.Tell(worker.process.name, " freezes until ", worker.frozen_until);
  }

  void Kill(Worker& worker) const {
    fate_.Tell(worker.process.name, " is killed");
    worker.process.is_dead = true;
  }

  void StartWorker() {
    last_start_at_ = fate_.now;
    Worker& worker =
        workers_.emplace_back(fate_, absl::StrCat("worker-", ++processes_), broker_, coordinator_,
                              [this](Process& process) { return Configure(process); });
    worker.process.skew = fate_.UpTo(scenario_.promise.clocks_differ_by);
    // To freeze it inside a call, the rest of the world runs from within that call.
    worker.process.may_be_stopped = [this, &worker] {
      if (fate_.Strikes(300)) Kill(worker);
      if (depth_ > 1 || worker.process.is_dead || !fate_.Strikes(40)) return;
      fate_.Tell(worker.process.name, " freezes inside a call");
      ++depth_;
      RunFor(fate_.UpTo(fate_.OneIn(4) ? kLongestStop : absl::Milliseconds(300)));
      --depth_;
      fate_.Tell(worker.process.name, " thaws");
    };
    worker.process.wait = [this, &worker] {
      if (depth_ > 2 || worker.process.is_dead) return false;
      ++depth_;
      Tick();
      worker.RunThreads();
      --depth_;
      return true;
    };
  }

  void Step(Worker& worker) {
    worker.is_in_a_call = true;
    for (int64_t turns = 2 + fate_.Below(8); turns > 0 && !worker.process.is_dead; --turns) {
      if (!worker.RunThreads()) break;
    }
    worker.is_in_a_call = false;
    const std::optional<absl::Status>& result = worker.task.result();
    // It lacks a topic that has work under way, which another list may let its successor finish.
    if (result && !result->ok() && !result->message().contains("is not in topics, but it has"))
      problems_.push_back(absl::StrCat(worker.process.name, " stopped: ", result->message()));
    worker.process.is_dead |= result.has_value();
  }

  // Runs a command, which may fail as any client does.
  void Command(absl::FunctionRef<absl::Status(Repair&)> run) {
    Process process(fate_, absl::StrCat("command-", ++processes_));
    // An operator stays clear of the TTL's very edge.
    process.skew = 2 * scenario_.promise.clocks_differ_by;
    const ConnectorConfig config = Configure(process);
    const std::unique_ptr<Sink> sink = config.MakeSink();
    Repair repair(config, broker_, sink->ledger(), process, {process.name, process.name});
    const absl::Status status = run(repair);
    fate_.Tell(process.name, ": ", status);
  }

  // Workers that start from now on have the new list, and the others go on with theirs.
  void EditTopics() {
    topics_.clear();
    const int64_t chosen = 1 + fate_.Below((1 << scenario_.topics) - 1);
    for (int i = 0; i < scenario_.topics; ++i) {
      if ((chosen >> i & 1) != 0) topics_.emplace_back(kTopics.at(i));
    }
    fate_.Tell("the topics become ", absl::StrJoin(topics_, " "));
    for (Worker& worker : workers_) {
      if (fate_.OneIn(2)) worker.task.Stop();
    }
  }

  // Only where the result is still "once": the IDs stay, and none is under way.
  void Retire() {
    if (scenario_.scope != ScopeKind::kConnector) return;
    const std::string topic(kTopics.at(fate_.Below(scenario_.topics)));
    Command([&](Repair& repair) -> absl::Status {
      ASSIGN_OR_RETURN(const std::vector<Position> positions, repair.PlanRetirement(topic));
      if (std::ranges::any_of(positions, HasUnfinished) ||
          std::ranges::any_of(positions, &Position::has_replays))
        return BadData("it is not safe to retire ", topic);
      fate_.Tell("retiring ", topic);
      return repair.RetireTopic(topic);
    });
  }

  // Workers with different lists must stop fencing each other. Then all get the whole list.
  void FinishRollout() {
    RunFor(kLongestStop + kSettledWithin);
    if (database_.last_claim_at >
        std::max(last_start_at_ + kSettledWithin, fate_.now - absl::Seconds(5)))
      problems_.emplace_back("workers with different topics never settle on one owner");
    topics_ = broker_.ListTopics().value();
    for (Worker& worker : workers_) {
      if (worker.config.topics != topics_) worker.task.Stop();
    }
  }

  void Replay() {
    Command([](Repair& repair) -> absl::Status {
      ASSIGN_OR_RETURN(const LetterChoice all, repair.ChooseLetters({}, Repair::Purpose::kReplay));
      if (all.count == 0 || all.past_ttl + all.read_again > 0)
        return BadData("nothing is safe to replay");
      return repair.Replay(all);
    });
  }

  // With --redeliver, the sink has lost what is to be delivered again.
  void Rewind() {
    const auto partition = static_cast<int32_t>(fate_.Below(std::ssize(broker_.logs)));
    const int64_t from = Gather().partitions[partition].position;
    const int64_t to = std::max<int64_t>(from - fate_.Below(15), 0);
    const bool redelivers = fate_.OneIn(2);
    const ResetRequest request = {.to = {.kind = LogPlace::Kind::kOffset, .offset = NextOffset{to}},
                                  .topic = broker_.PartitionOf(partition).topic,
                                  .partition = broker_.PartitionOf(partition).index,
                                  .redeliver = redelivers,
                                  .keep_ids = !redelivers};
    Command([&](Repair& repair) -> absl::Status {
      ASSIGN_OR_RETURN(const std::vector<ResetStep> plan, repair.PlanReset(request));
      return repair.Reset(request, plan);
    });

    audit::Evidence after = Gather();
    if (after.partitions[partition].position == from) return;
    fate_.Tell("partition ", partition, " went back from ", from, " to ", to,
               redelivers ? ", to be delivered again" : "");
    Database::Contents& contents = database_.contents;
    for (auto sent = after.sent.lower_bound({partition, to});
         sent != after.sent.lower_bound({partition, from}); ++sent)
      contents.records_reread += sent->second.kind != Kind::kAborted ? 1 : 0;
    if (!redelivers) return;
    contents.effects_erased +=
        static_cast<int64_t>(std::erase_if(contents.effects, [&](const audit::Effect& effect) {
          return effect.place.first == partition && effect.place.second >= to;
        }));
    // A failover that brought erased effects back without the reset would be another story.
    replica_ = contents;
  }

  void Heal() {
    fate_.Tell("all heals");
    fate_.is_hostile = false;
    database_.refuses = false;
    for (int partition = 0; partition < std::ssize(broker_.logs); ++partition)
      broker_.EndTransaction(partition, /*commits=*/true);
  }

  // Reads the ledger as `status` would, past every fault.
  absl::StatusOr<std::optional<LedgerState>> Inspect(std::set<audit::Place>& letters) {
    Fate calm(0, /*narrates=*/false);
    calm.is_hostile = false;
    Database copy(calm);
    copy.contents.rows = database_.contents.rows;
    Process process(calm, "auditor");
    const std::unique_ptr<Sink> sink = copy.SinkFor(process).make({{kLedger}, Log()});
    RETURN_IF_ERROR(sink->ledger().ForEachDeadLetter([&](const DeadLetter& letter) {
      letters.emplace(broker_.LogOf(letter.partition), std::to_underlying(letter.offset));
      return absl::OkStatus();
    }));
    return sink->ledger().Read();
  }

  audit::Evidence Gather() {
    const Database::Contents& contents = database_.contents;
    audit::Evidence evidence = {
        .effects = scenario_.http_order ? endpoint_.effects : contents.effects,
        .records_reread = contents.records_reread,
        .effects_erased = contents.effects_erased};
    for (const Partition& partition : database_.stale_commits)
      evidence.stale_commits.push_back(broker_.LogOf(partition));
    for (int partition = 0; partition < std::ssize(broker_.logs); ++partition) {
      audit::Progress& progress = evidence.partitions[partition];
      if (scenario_.scope == ScopeKind::kConnector) {
        const auto since = contents.topics_since.find(broker_.PartitionOf(partition).topic);
        progress.joined_at = since != contents.topics_since.end() ? since->second : fate_.now;
      } else {
        progress.scope = partition % scenario_.topics;
      }
      int64_t& end = progress.log_end;
      for (const Broker::Entry& entry : broker_.logs[partition].entries) {
        if (entry.record) evidence.sent[{partition, end}] = *entry.record;
        ++end;
      }
    }
    for (const Ownership& stored :
         Inspect(evidence.letters).value().value_or(LedgerState()).partitions) {
      audit::Progress& progress = evidence.partitions[broker_.LogOf(stored.position.partition)];
      progress.position = std::to_underlying(stored.position.next);
      progress.counts = stored.position.counts;
    }
    return evidence;
  }

  bool IsDone() {
    std::set<audit::Place> letters;
    const std::vector<Ownership> stored =
        Inspect(letters).value().value_or(LedgerState()).partitions;
    return stored.size() == broker_.logs.size() &&
           std::ranges::all_of(stored, [this](const Ownership& own) {
             return !own.position.has_replays() &&
                    std::cmp_equal(
                        std::to_underlying(own.position.next),
                        broker_.logs[broker_.LogOf(own.position.partition)].entries.size());
           });
  }

  void Audit(bool has_healed) {
    audit::Evidence evidence = Gather();
    evidence.has_healed = has_healed;
    for (audit::Finding& finding : audit::Audit(scenario_.promise, evidence))
      problems_.push_back(std::move(finding.text));
    for (const std::string& key : endpoint_.keys_with_two_bodies)
      problems_.push_back("two bodies under " + key);
  }

  static Filter MakeFilter() {
    config::Problems problems;
    return Filter::Type()
        .parse({config::ParseJson(R"([{"field": "value.filtered", "equals": false}])").value(),
                "filter", problems})
        .value();
  }

  const std::string disk_;
  Fate fate_;
  const Scenario scenario_;
  const Filter filter_ = MakeFilter();
  Broker broker_{fate_, coordinator_, scenario_.topics};
  Coordinator coordinator_{broker_, fate_};
  Database database_{fate_};
  Database::Contents replica_;
  Endpoint endpoint_{fate_, database_};
  std::vector<std::string> topics_ = {std::string(kTopics.at(fate_.Below(scenario_.topics)))};
  std::list<Worker> workers_;
  absl::Duration last_start_at_;
  int processes_ = 0;
  int depth_ = 0;  // Of the calls inside which a worker is frozen.
  int64_t newest_id_ = 100;
  std::vector<std::string> problems_;
};

}  // namespace

std::vector<std::string> Simulate(uint64_t seed, bool narrates, const std::string& disk) {
  if (disk.empty()) return World(seed, narrates, "").Run();
  const std::string folder = absl::StrCat(disk, "/seed-", seed);
  std::filesystem::remove_all(folder);
  std::vector<std::string> problems = World(seed, narrates, folder).Run();
  std::filesystem::remove_all(folder);
  return problems;
}

}  // namespace oncesink::simulation
