#include "tests/simulation/kafka.h"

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

absl::StatusOr<std::vector<Topic>> Broker::Describe(absl::Span<const std::string> /*topics*/) {
  if (fate_.now < down_until) return Unavailable("the broker is down");
  return std::vector<Topic>{{kTopic, "id", static_cast<int32_t>(logs.size())}};
}

absl::StatusOr<Offsets> Broker::OffsetsAt(absl::Span<const Partition> partitions, Edge edge) {
  if (fate_.now < down_until) return Unavailable("the broker is down");
  Offsets offsets;
  for (const Partition& partition : partitions) {
    const Log& log = logs.at(partition.index);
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
  const Broker::Log& log = broker_.logs.at(at.partition.index);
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

void Coordinator::Rebalance() {
  partitions_dealt_ = broker_.logs.size();
  auto turn = static_cast<size_t>(fate_.Below(3));
  for (auto& [name, seat] : seats_) {
    seat.news.emplace();
    seat.news_at =
        fate_.now + fate_.UpTo(fate_.Strikes(4) ? absl::Seconds(4) : absl::Milliseconds(200));
    for (size_t index = turn++ % seats_.size(); index < partitions_dealt_; index += seats_.size())
      seat.news->push_back({kTopic, static_cast<int32_t>(index)});
    fate_.Tell("deal [", absl::StrJoin(*seat.news, " "), "] to ", name);
  }
}

absl::Status Coordinator::Member::Subscribe(absl::Span<const std::string> topics) {
  is_subscribed_ = !topics.empty();
  is_subscribed_ ? void(coordinator_.seats_[name_].heard_at = coordinator_.fate_.now)
                 : void(coordinator_.seats_.erase(name_));
  coordinator_.Rebalance();
  return absl::OkStatus();
}

absl::StatusOr<std::optional<std::vector<Partition>>> Coordinator::Member::Poll() {
  if (!is_subscribed_) return std::nullopt;
  Fate& fate = coordinator_.fate_;
  const auto seat = coordinator_.seats_.find(name_);
  if (seat == coordinator_.seats_.end()) {
    if (!fate.OneIn(10)) return std::nullopt;
    RETURN_IF_ERROR(Subscribe({kTopic}));
    return std::vector<Partition>();
  }
  seat->second.heard_at = fate.now;
  return fate.now >= seat->second.news_at ? std::exchange(seat->second.news, std::nullopt)
                                          : std::nullopt;
}

}  // namespace oncesink::simulation
