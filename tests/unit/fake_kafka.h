// One topic in memory, a clock that tests move, and executors that run when told.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "connector/source/source.h"
#include "connector/task/executor.h"

namespace oncesink {

struct FakeClock final : Clock {
  absl::Time Wall() const override { return absl::FromUnixSeconds(1'700'000'000) + elapsed + skew; }
  absl::Duration Steady() const override { return elapsed; }

  absl::Duration elapsed;
  absl::Duration skew;
};

struct ManualExecutor final : Executor {
  void Run(absl::AnyInvocable<void()> work) override { waiting = std::move(work); }
  bool RunWaiting() {
    if (waiting == nullptr || is_stalled) return false;
    std::exchange(waiting, nullptr)();
    return true;
  }

  absl::AnyInvocable<void()> waiting;
  bool is_stalled = false;
};

struct FakeLog final : Cluster {
  struct Entry {
    std::optional<std::string> value;  // Nothing for a transaction's marker.
    int64_t timestamp_ms = 0;
  };
  struct Log {
    std::vector<Entry> entries;
    size_t earliest = 0;  // Retention has deleted the entries before it.
    std::optional<size_t> open_transaction_at;

    size_t readable() const { return open_transaction_at.value_or(entries.size()); }
  };

  absl::StatusOr<std::vector<std::string>> ListTopics() override {
    return std::vector<std::string>{"orders"};
  }
  absl::StatusOr<std::vector<Topic>> Describe(absl::Span<const std::string>) override {
    return std::vector<Topic>{{"orders", "id", static_cast<int32_t>(partitions.size())}};
  }
  absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition> asked, Edge edge) override {
    Offsets offsets;
    for (const Partition& partition : asked) {
      const Log& log = partitions[partition.index];
      offsets[partition] = static_cast<NextOffset>(edge == Edge::kEarliest ? log.earliest
                                                   : edge == Edge::kEnd    ? log.entries.size()
                                                                           : log.readable());
    }
    return offsets;
  }
  absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition>, absl::Time) override {
    return Offsets();
  }
  absl::StatusOr<Offsets> GroupOffsets(const std::string&, absl::Span<const Partition>) override {
    return Offsets();
  }
  absl::StatusOr<Members> CountMembers(const std::string&) override { return Members(); }
  absl::StatusOr<bool> MembersSubscribeAlike(const std::string&) override { return true; }

  std::vector<Log> partitions{2};
};

// Gives a member that joins whatever `next_assignment` says.
struct FakeGroup final : Group {
  absl::Status Subscribe(absl::Span<const std::string> topics) override {
    if (!topics.empty()) ++joins;
    news = topics.empty() ? std::nullopt : std::optional(next_assignment);
    return absl::OkStatus();
  }
  absl::StatusOr<std::optional<std::vector<Partition>>> Poll() override {
    ++polls;
    return std::exchange(news, std::nullopt);
  }
  bool deals_in_turn() const override { return false; }
  void Mirror(absl::Span<const Position> positions) override {
    for (const Position& position : positions) mirrored.push_back(position.next);
  }

  std::vector<Partition> next_assignment = {{"orders", 0}};
  std::optional<std::vector<Partition>> news;
  std::vector<NextOffset> mirrored;
  int joins = 0;
  int polls = 0;
};

struct FakeReader final : Reader {
  explicit FakeReader(const FakeLog& source) : log(source) {}

  absl::Status Start(absl::Span<const Position> from) override {
    at.assign(from.begin(), from.end());
    return absl::OkStatus();
  }

  absl::Status Next(Event& event) override {
    event = {};
    for (uint32_t slot = 0; slot < at.size() && event.kind == Event::Kind::kNothing; ++slot) {
      const FakeLog::Log& partition = log.partitions[at[slot].partition.index];
      const Offset offset{std::to_underlying(at[slot].next)};
      if (std::cmp_greater_equal(std::to_underlying(offset), partition.readable())) continue;
      if (std::cmp_less(std::to_underlying(offset), partition.earliest))
        return NeedsOperator("the offset is out of range");
      const FakeLog::Entry& entry = partition.entries[std::to_underlying(offset)];
      at[slot].next = After(offset);
      event = {entry.value ? Event::Kind::kRecord : Event::Kind::kCaughtUp,
               slot,
               {.partition = &at[slot].partition,
                .offset = offset,
                .timestamp_ms = entry.timestamp_ms,
                .value_bytes = entry.value},
               After(offset)};
      ++events_read;
    }
    return absl::OkStatus();
  }

  void Idle() override {}

  const FakeLog& log;
  std::vector<Position> at;
  int events_read = 0;
};

}  // namespace oncesink
