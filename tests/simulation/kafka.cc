#include "tests/simulation/kafka.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace oncesink::simulation {
namespace {

using Kind = audit::Sent::Kind;

constexpr absl::Duration kSessionTimeout = absl::Seconds(3);

}  // namespace

void Broker::Append(int partition, const audit::Sent& record) {
  Log& log = logs.at(partition);
  const std::string place = absl::StrCat(partition, ":", log.entries.size());
  fate_.Tell("append ", place, " ID ", record.id, ", kind ", record.kind, ", timestamp ",
             record.timestamp);
  log.entries.push_back(
      {record, absl::StrFormat(R"({"id": "%s", "n": %d, "filtered": %v, "place": "%s"})", record.id,
                               record.kind == Kind::kRefusable ? -1 : 1,
                               record.kind == Kind::kFiltered, place)});
}

void Broker::EndTransaction(int partition, bool commits) {
  Log& log = logs.at(partition);
  if (!log.open_at) return;
  fate_.Tell(commits ? "commit" : "abort", " partition ", partition, " from ", *log.open_at);
  for (size_t i = *std::exchange(log.open_at, std::nullopt); i < log.entries.size() && !commits;
       ++i)
    log.entries[i].record->kind = Kind::kAborted;
  log.entries.emplace_back();
}

int Broker::LogOf(const Partition& partition) const {
  return partition.index * topic_count +
         static_cast<int>(std::ranges::find(kTopics, partition.topic) - kTopics.begin());
}

int32_t Broker::CountPartitions(std::string_view topic) const {
  return (static_cast<int>(logs.size()) - LogOf({std::string(topic), 0}) + topic_count - 1) /
         topic_count;
}

absl::StatusOr<std::vector<Topic>> Broker::Describe(absl::Span<const std::string> topics) {
  if (fate_.now < down_until) return Unavailable("the broker is down");
  std::vector<Topic> described;
  for (const std::string& name : topics) described.push_back({name, "id", CountPartitions(name)});
  return described;
}

absl::StatusOr<bool> Broker::MembersSubscribeAlike(const std::string& /*group*/) {
  if (fate_.now < down_until) return Unavailable("the broker is down");
  return coordinator_.SeatsSubscribeAlike();
}

absl::StatusOr<Offsets> Broker::OffsetsAt(absl::Span<const Partition> partitions, Edge edge) {
  if (fate_.now < down_until) return Unavailable("the broker is down");
  Offsets offsets;
  for (const Partition& partition : partitions) {
    const Log& log = logs.at(LogOf(partition));
    offsets[partition] = static_cast<NextOffset>(edge == Edge::kEarliest ? 0
                                                 : edge == Edge::kEnd    ? log.entries.size()
                                                                         : log.readable());
  }
  return offsets;
}

absl::Status BrokerReader::Start(absl::Span<const Position> from) {
  at_.assign(from.begin(), from.end());
  told_end_.assign(from.size(), std::nullopt);
  return absl::OkStatus();
}

absl::Status BrokerReader::Next(Event& event) {
  event = {};
  if (at_.empty() || fate_.now < broker_.down_until) return absl::OkStatus();
  const auto first = static_cast<size_t>(fate_.Below(std::ssize(at_)));
  for (size_t i = 0; i < at_.size() && !Read((first + i) % at_.size(), event); ++i) {
  }
  return absl::OkStatus();
}

bool BrokerReader::Read(uint32_t slot, Event& event) {
  Position& at = at_[slot];
  const Broker::Log& log = broker_.logs.at(broker_.LogOf(at.partition));
  if (fate_.now < log.stalled_until) return false;
  while (std::cmp_less(std::to_underlying(at.next), log.readable())) {
    const Offset offset{std::to_underlying(at.next)};
    const auto& [record, value] = log.entries[std::to_underlying(offset)];
    at.next = After(offset);
    if (!record || record->kind == Kind::kAborted) continue;
    event = {Event::Kind::kRecord,
             slot,
             {.partition = &at.partition,
              .offset = offset,
              .timestamp_ms = absl::ToUnixMillis(kEpoch + record->timestamp),
              .value_bytes = value},
             at.next};
    return true;
  }
  if (std::exchange(told_end_[slot], at.next) == at.next) return false;
  event = {.kind = Event::Kind::kCaughtUp, .slot = slot, .next = at.next};
  return true;
}

void Coordinator::Tick() {
  const auto is_silent = [this](const auto& entry) {
    return fate_.now - entry.second.heard_at > kSessionTimeout;
  };
  if (std::erase_if(seats_, is_silent) > 0 || partitions_dealt_ != broker_.logs.size()) Rebalance();
}

// As Kafka's round robin does, it passes over the members that do not subscribe to a topic.
void Coordinator::Rebalance() {
  partitions_dealt_ = broker_.logs.size();
  std::vector<Seat*> seats;
  for (auto& [name, seat] : seats_) {
    seats.push_back(&seat);
    seat.news.emplace();
    seat.news_at =
        fate_.now + fate_.UpTo(fate_.Strikes(4) ? absl::Seconds(4) : absl::Milliseconds(200));
  }
  auto turn = static_cast<size_t>(fate_.Below(3));
  for (const std::string_view topic : kTopics) {
    const auto subscribes = [&](const Seat* seat) {
      return std::ranges::contains(seat->topics, topic);
    };
    if (std::ranges::none_of(seats, subscribes)) continue;
    for (int32_t index = 0; index < broker_.CountPartitions(topic); ++index, ++turn) {
      while (!subscribes(seats[turn % seats.size()])) ++turn;
      seats[turn % seats.size()]->news->push_back({std::string(topic), index});
    }
  }
  for (const auto& [name, seat] : seats_)
    fate_.Tell("deal [", absl::StrJoin(*seat.news, " "), "] to ", name);
}

bool Coordinator::SeatsSubscribeAlike() const {
  return std::ranges::all_of(seats_, [this](const auto& entry) {
    return entry.second.topics == seats_.begin()->second.topics;
  });
}

absl::Status Coordinator::Member::Subscribe(absl::Span<const std::string> topics) {
  topics_ = std::vector(topics.begin(), topics.end());
  if (topics_.empty()) {
    coordinator_.seats_.erase(name_);
  } else {
    coordinator_.seats_[name_] = {topics_, coordinator_.fate_.now};
  }
  coordinator_.Rebalance();
  return absl::OkStatus();
}

absl::StatusOr<std::optional<std::vector<Partition>>> Coordinator::Member::Poll() {
  if (topics_.empty()) return std::nullopt;
  Fate& fate = coordinator_.fate_;
  const auto seat = coordinator_.seats_.find(name_);
  if (seat == coordinator_.seats_.end()) {
    if (!fate.OneIn(10)) return std::nullopt;
    RETURN_IF_ERROR(Subscribe(topics_));
    return std::vector<Partition>();
  }
  seat->second.heard_at = fate.now;
  return fate.now >= seat->second.news_at ? std::exchange(seat->second.news, std::nullopt)
                                          : std::nullopt;
}

}  // namespace oncesink::simulation
