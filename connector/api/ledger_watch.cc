#include "connector/api/ledger_watch.h"

#include <algorithm>

#include "connector/source/kafka_reader.h"
#include "connector/source/log_places.h"

namespace oncesink::api {
namespace {

// A sink that hangs holds up only one of them.
constexpr int kWatchThreads = 3;
constexpr absl::Duration kWatchTick = absl::Milliseconds(500);
constexpr absl::Duration kWatchPatience = absl::Seconds(5);
constexpr absl::Duration kLookAfterChange = absl::Seconds(1);
constexpr absl::Duration kLookWhileResting = absl::Seconds(2);
constexpr absl::Duration kLookWhileViewed = absl::Seconds(10);
constexpr absl::Duration kLookWhileQuiet = absl::Seconds(60);
// Counting a million letters is dear, so looks take no more than this share of the time.
constexpr int kRestPerLook = 5;

bool Rests(RunState state) {
  return state == RunState::kPaused || state == RunState::kStopped || state >= RunState::kRetrying;
}

// Returns the timestamp of each position's next record. One that has only markers left has none.
absl::StatusOr<std::vector<std::optional<absl::Time>>> ReadNextTimes(
    const ConnectorConfig& config, absl::Span<const Position> positions) {
  std::vector<std::optional<absl::Time>> times(positions.size());
  KafkaReader reader(config, nullptr);
  std::vector<Position> left(positions.begin(), positions.end());
  const absl::Time deadline = absl::Now() + kWatchPatience / 2;
  // A round ends early when one partition's backlog keeps the others waiting.
  while (!left.empty() && absl::Now() < deadline) {
    RETURN_IF_ERROR(reader.Start(left));
    std::vector<bool> is_answered(left.size());
    Reader::Event event;
    for (int seen = 0;
         seen < 10'000 && std::ranges::contains(is_answered, false) && absl::Now() < deadline;) {
      RETURN_IF_ERROR(reader.Next(event));
      if (event.kind == Reader::Event::Kind::kNothing) {
        absl::SleepFor(absl::Milliseconds(5));
        continue;
      }
      ++seen;
      if (is_answered[event.slot]) continue;
      is_answered[event.slot] = true;
      if (event.kind == Reader::Event::Kind::kRecord && event.record.timestamp_ms >= 0)
        times[std::ranges::find(positions, left[event.slot]) - positions.begin()] =
            absl::FromUnixMillis(event.record.timestamp_ms);
    }
    std::erase_if(left, [&](const Position& position) -> bool {
      return is_answered[&position - left.data()];
    });
  }
  return times;
}

}  // namespace

LedgerWatch::LedgerWatch(cluster::DesiredConnectors& desired,
                         const cluster::ClusterState& cluster_state)
    : desired_(desired), cluster_state_(cluster_state), clients_(kLookWhileResting * 2) {
  for (int i = 0; i < kWatchThreads; ++i) threads_.emplace_back([this] { Work(); });
}

LedgerWatch::~LedgerWatch() {
  const absl::MutexLock lock(mutex_);
  is_closing_ = true;
}

LedgerWatch::Reading LedgerWatch::ReadingOf(const std::string& connector) const {
  const absl::MutexLock lock(mutex_);
  const auto entry = entries_.find(connector);
  return entry != entries_.end() ? entry->second.reading : Reading();
}

std::vector<WorkerReport> LedgerWatch::Reports() const {
  std::vector<WorkerReport> reports = cluster_state_.reports();
  std::map<std::string, bool> is_covered;
  for (const WorkerReport& worker : reports) {
    for (const auto& [name, report] : worker.connectors) is_covered[name] |= report.lag.has_value();
  }
  for (WorkerReport& worker : reports) {
    for (auto& [name, report] : worker.connectors) {
      if (report.lag) continue;
      if (is_covered[name]) {
        if (Rests(report.state) && report.state != RunState::kRetrying) report.lag = Lag();
        continue;
      }
      report.lag = ReadingOf(name).lag;
      is_covered[name] = report.lag.has_value();
    }
  }
  return reports;
}

WorkerReport LedgerWatch::OwnReport() const {
  WorkerReport own = cluster_state_.own_report();
  for (const WorkerReport& worker : Reports()) {
    if (worker.name != own.name) continue;
    for (auto& [name, report] : own.connectors) {
      if (!report.lag && worker.connectors.contains(name))
        report.lag = worker.connectors.at(name).lag;
      report.waiting_letters = ReadingOf(name).letters;
    }
  }
  return own;
}

void LedgerWatch::LookSoon(const std::string& connector) {
  const absl::MutexLock lock(mutex_);
  entries_[connector].is_wanted = true;
}

void LedgerWatch::OnViewed() {
  const absl::MutexLock lock(mutex_);
  viewed_at_ = absl::Now();
}

void LedgerWatch::Work() {
  for (absl::Duration pause = kWatchTick;;) {
    {
      const absl::MutexLock lock(mutex_);
      if (mutex_.AwaitWithTimeout(absl::Condition(&is_closing_), pause)) return;
    }
    clients_.Sweep();
    std::optional<Look> look = TakeDue();
    pause = look ? absl::ZeroDuration() : kWatchTick;
    if (!look) continue;
    const absl::Time began = absl::Now();
    Reading reading = Ask(*look);
    const absl::MutexLock lock(mutex_);
    Entry& entry = entries_[look->name];
    // The letters stay while the ledger is out of reach.
    if (!reading.letters) reading.letters = entry.reading.letters;
    entry.took = reading.problem.empty() ? absl::Now() - began : absl::ZeroDuration();
    entry.reading = std::move(reading);
    entry.next_records = std::move(look->next_records);
    entry.looked_at = absl::Now();
    entry.is_taken = false;
  }
}

std::optional<LedgerWatch::Look> LedgerWatch::TakeDue() {
  const auto connectors = desired_.entries();
  if (connectors == nullptr) return std::nullopt;
  const WorkerReport own = cluster_state_.own_report();
  const absl::Time now = absl::Now();
  const absl::MutexLock lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return !connectors->contains(entry.first); });
  std::optional<Look> first;
  absl::Time first_due_at = now;
  std::vector<int64_t> first_activity;
  for (const auto& [name, report] : own.connectors) {
    const auto wanted = connectors->find(name);
    if (wanted == connectors->end()) continue;
    Entry& entry = entries_[name];
    if (report.lag) entry.reading.lag.reset();
    const bool needs_lag = !report.lag && Rests(report.state);
    // One that is starting has nothing new in its ledger, and needs the connection more.
    if (entry.is_taken || (!report.lag && !needs_lag)) continue;
    const TaskCounters& counters = report.counters;
    std::vector<int64_t> activity = {std::to_underlying(report.state), counters.records.rejected,
                                     counters.replayed.read(), counters.expired_letters,
                                     counters.fences};
    absl::Duration interval =
        now - viewed_at_ < kLookWhileViewed ? kLookWhileViewed : kLookWhileQuiet;
    if (needs_lag || !entry.reading.problem.empty()) interval = kLookWhileResting;
    if (activity != entry.activity) interval = kLookAfterChange;
    const absl::Time due_at =
        entry.looked_at +
        (entry.is_wanted ? absl::ZeroDuration() : std::max(interval, entry.took * kRestPerLook));
    if (due_at >= first_due_at) continue;
    first = {name, wanted->second.definition, needs_lag};
    first_due_at = due_at;
    first_activity = std::move(activity);
  }
  if (!first) return first;
  Entry& entry = entries_[first->name];
  entry.is_taken = true;
  entry.is_wanted = false;
  entry.activity = std::move(first_activity);
  first->next_records = std::move(entry.next_records);
  return first;
}

// The ledger and Kafka are asked apart, so that an outage of one does not hide the other's answer.
LedgerWatch::Reading LedgerWatch::Ask(Look& look) {
  Reading reading;
  std::optional<LedgerState> state;
  absl::Status status =
      clients_
          .Run(look.definition, kWatchPatience,
               [&](const ConnectorConfig& /*config*/, Clients& clients) -> Answer {
                 Ledger& ledger = clients.sink->ledger();
                 ASSIGN_OR_RETURN(state, ledger.Read());
                 const auto has_rejects = [](const Ownership& stored) {
                   return stored.position.counts.rejected > 0;
                 };
                 ASSIGN_OR_RETURN(reading.letters,
                                  state && std::ranges::any_of(state->partitions, has_rejects)
                                      ? ledger.CountDeadLetters()
                                      : 0);
                 return Response();
               })
          .status();
  if (look.needs_lag) {
    status.Update(clients_
                      .Run(look.definition, kWatchPatience,
                           [&](const ConnectorConfig& config, Clients& clients) -> Answer {
                             ASSIGN_OR_RETURN(reading.lag, MeasureLag(config, *clients.cluster,
                                                                      state, look.next_records));
                             return Response();
                           })
                      .status());
  }
  reading.problem = Presentable(status.message());
  return reading;
}

absl::StatusOr<Lag> LedgerWatch::MeasureLag(const ConnectorConfig& config, Cluster& cluster,
                                            const std::optional<LedgerState>& state,
                                            NextRecords& known) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, WantedTopics(config, cluster));
  ASSIGN_OR_RETURN(const std::vector<Topic> topics, cluster.Describe(names));
  const std::vector<Partition> partitions = PartitionsOf(topics);
  ASSIGN_OR_RETURN(const Offsets earliest, cluster.OffsetsAt(partitions, Edge::kEarliest));
  ASSIGN_OR_RETURN(const Offsets ends, cluster.OffsetsAt(partitions, Edge::kReadable));
  // With no word from the ledger, the group has the positions. One that has none has not begun.
  Offsets starts;
  if (!state) {
    ASSIGN_OR_RETURN(starts, cluster.GroupOffsets(config.group, partitions));
    if (starts.empty())
      starts = Locate(config.start.value_or(LogPlace()), partitions, cluster).value_or(earliest);
  }
  for (const Ownership& stored : state.value_or(LedgerState()).partitions) {
    if (!IsRecreated(stored.position, topics))
      starts[stored.position.partition] = stored.position.next;
  }

  Lag lag;
  NextRecords next_records;
  std::vector<Position> unknown;
  for (const auto& [partition, end] : ends) {
    const NextOffset next = std::max(starts[partition], earliest.at(partition));
    lag.records += Distance(next, end);
    if (next < end && !next_records.insert(known.extract({partition, next})).inserted)
      unknown.push_back({.partition = partition, .next = next});
  }
  ASSIGN_OR_RETURN(const auto times, ReadNextTimes(config, unknown));
  for (size_t i = 0; i < unknown.size(); ++i) {
    if (times[i]) next_records[{unknown[i].partition, unknown[i].next}] = *times[i];
  }
  for (const auto& [place, time] : next_records) lag.time = std::max(lag.time, absl::Now() - time);
  known = std::move(next_records);
  return lag;
}

}  // namespace oncesink::api
