// A few topics and their consumer group.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "connector/source/source.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/fate.h"

namespace oncesink::simulation {

inline constexpr std::array<std::string_view, 3> kTopics = {"carts", "orders", "refunds"};

class Coordinator;

class Broker final : public Cluster {
 public:
  struct Entry {
    std::optional<audit::Sent> record;  // Nothing for a transaction's marker.
    std::string value;
  };
  struct Log {
    std::deque<Entry> entries;
    std::optional<size_t> open_at;  // The start of a transaction that has not ended.
    absl::Duration stalled_until;

    size_t readable() const { return open_at.value_or(entries.size()); }
  };

  Broker(const Fate& fate, const Coordinator& coordinator, int topics)
      : topic_count(topics), fate_(fate), coordinator_(coordinator) {}

  // The logs belong to the topics in turn. Everything but the workers knows a log by its number.
  Partition PartitionOf(int log) const {
    return {std::string(kTopics.at(log % topic_count)), log / topic_count};
  }
  int LogOf(const Partition& partition) const;
  int32_t CountPartitions(std::string_view topic) const;

  void Append(int partition, const audit::Sent& record);
  void EndTransaction(int partition, bool commits);

  absl::StatusOr<std::vector<std::string>> ListTopics() override {
    return std::vector<std::string>(kTopics.begin(), kTopics.begin() + topic_count);
  }
  absl::StatusOr<std::vector<Topic>> Describe(absl::Span<const std::string> topics) override;
  absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition> partitions, Edge edge) override;
  absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition>, absl::Time) override {
    return Offsets();
  }
  absl::StatusOr<Offsets> GroupOffsets(const std::string&, absl::Span<const Partition>) override {
    return Offsets();
  }
  absl::StatusOr<Members> CountMembers(const std::string&) override { return Members(); }
  absl::StatusOr<bool> MembersSubscribeAlike(const std::string&) override;

  const int topic_count;
  std::deque<Log> logs;
  absl::Duration down_until;

 private:
  const Fate& fate_;
  const Coordinator& coordinator_;
};

class BrokerReader final : public Reader {
 public:
  BrokerReader(const Broker& broker, Fate& fate) : broker_(broker), fate_(fate) {}

  absl::Status Start(absl::Span<const Position> from) override;
  absl::Status Next(Event& event) override;
  void Idle() override {}

 private:
  bool Read(uint32_t slot, Event& event);

  const Broker& broker_;
  Fate& fate_;
  std::vector<Position> at_;
  std::vector<std::optional<NextOffset>> told_end_;
};

// Each member hears of a rebalance after a delay of its own, so that two may think that they own
// one partition. A member that stays silent is dropped, and learns of that late.
class Coordinator {
 public:
  class Member;

  Coordinator(const Broker& broker, Fate& fate) : broker_(broker), fate_(fate) {}

  // Drops the silent, and rebalances if anything has changed.
  void Tick();
  void Rebalance();
  bool SeatsSubscribeAlike() const;

 private:
  struct Seat {
    std::vector<std::string> topics;
    absl::Duration heard_at;
    std::optional<std::vector<Partition>> news;
    absl::Duration news_at;
  };

  const Broker& broker_;
  Fate& fate_;
  std::map<std::string, Seat> seats_;
  size_t partitions_dealt_ = 0;
};

class Coordinator::Member final : public Group {
 public:
  Member(Coordinator& coordinator, std::string name)
      : coordinator_(coordinator), name_(std::move(name)) {}

  absl::Status Subscribe(absl::Span<const std::string> topics) override;
  absl::StatusOr<std::optional<std::vector<Partition>>> Poll() override;
  bool deals_in_turn() const override { return true; }
  void Mirror(absl::Span<const Position>) override {}

 private:
  Coordinator& coordinator_;
  const std::string name_;
  std::vector<std::string> topics_;
};

}  // namespace oncesink::simulation
