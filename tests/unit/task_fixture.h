// The real task loop, on a clock, a log and a sink that the test controls.
#pragma once

#include "connector/repair/repair.h"
#include "connector/task/task.h"
#include "tests/support/testing.h"
#include "tests/unit/fake_kafka.h"
#include "tests/unit/memory_sink.h"

namespace oncesink {

using State = TaskStatus::State;

struct FakeErrorTopic final : ErrorTopic {
  absl::Status Copy(absl::Span<const DeadLetter> letters) override {
    if (is_down) return Unavailable("the error topic is down");
    for (const DeadLetter& letter : letters) offsets.push_back(std::to_underlying(letter.offset));
    return absl::OkStatus();
  }

  bool is_down = false;
  std::vector<int64_t> offsets;
};

inline constexpr absl::Duration kTtl = absl::Minutes(1);

class TaskTest : public testing::Test {
 protected:
  struct Worker {
    // With `siblings_spare`, it is a second task in that one's process.
    Worker(TaskTest& test, const std::string& name, SpareWindows* siblings_spare = nullptr)
        : reader(test.log_),
          sink(test.config_.sink.make ? test.config_.MakeSink()
                                      : std::make_unique<MemorySink>(test.store_, "orders")),
          space(test.config_.dedup, "orders"),
          spare(test.config_, sink->ledger(), space),
          task(test.config_, {name, name},
               {test.clock_, test.log_, group, reader, MakeLanes(test), cluster_executor, space,
                siblings_spare != nullptr ? *siblings_spare : spare,
                test.config_.error_topic.empty() ? nullptr : &test.error_topic_}) {}

    std::vector<Lane> MakeLanes(TaskTest& test) {
      if (test.config_.tasks == 1) return {{*sink, sink_executor}};
      second_sink = std::make_unique<MemorySink>(test.store_, "orders");
      return {{*sink, sink_executor}, {*second_sink, second_executor}};
    }

    FakeGroup group;
    FakeReader reader;
    std::unique_ptr<Sink> sink;
    std::unique_ptr<MemorySink> second_sink;  // There is one if `tasks` is 2.
    ManualExecutor sink_executor;
    ManualExecutor second_executor;
    ManualExecutor cluster_executor;
    WindowSpace space;
    SpareWindows spare;
    Task task;
  };

  TaskTest() {
    ConfigureLogs(LogFormat::kText, LogLevel::kError);
    config_.topics = {"orders"};
    config_.dedup = {.id = {Select("value.id")}, .ttl = kTtl};
    config_.batch = {.max_records = 100, .max_bytes = 1 << 20};
  }

  // The timestamp is `age` before the clock's time.
  void Append(const std::string& id, int partition = 0, absl::Duration age = {}, int n = 1) {
    log_.partitions[partition].entries.push_back(
        {absl::StrCat(R"({"id": ")", id, R"(", "n": )", n, "}"),
         absl::ToUnixMillis(clock_.Wall() - age)});
  }

  // A sink that waits moves the clock, and may never be idle.
  void Settle(Worker& worker, absl::Duration until = absl::InfiniteDuration()) const {
    while (clock_.elapsed <= until &&
           (worker.task.Step() || worker.sink_executor.RunWaiting() ||
            worker.second_executor.RunWaiting() || worker.cluster_executor.RunWaiting())) {
    }
  }

  void RunFor(absl::Duration duration, Worker& worker) {
    const absl::Duration end = clock_.elapsed + duration;
    for (Settle(worker, end); clock_.elapsed < end; Settle(worker, end))
      clock_.elapsed = std::min(clock_.elapsed + absl::Milliseconds(250), end);
  }
  void RunFor(absl::Duration duration) { RunFor(duration, worker()); }
  void RunUntilIdle() { Settle(worker()); }

  Worker& worker() {
    return worker_ ? *worker_ : worker_.emplace(*this, absl::StrCat("worker-", ++starts_));
  }
  void Crash() { worker_.reset(); }

  // As `dead-letters replay --force` does.
  absl::Status MarkLetters() {
    MemorySink sink(store_, "orders");
    Repair repair(config_, log_, sink.ledger());
    ASSIGN_OR_RETURN(const LetterChoice all, repair.ChooseLetters({}, Repair::Purpose::kReplay));
    return repair.Replay(all);
  }
  MemoryStore::Book& ledger() { return store_.ledgers["orders"]; }

  ConnectorConfig config_;
  FakeClock clock_;
  FakeLog log_;
  MemoryStore store_;
  FakeErrorTopic error_topic_;

 private:
  std::optional<Worker> worker_;
  int starts_ = 0;
};

}  // namespace oncesink
