#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/log/check.h"

namespace oncesink {

// Runs blocking work away from the task loop: on a thread, or when a test says so.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual void Run(absl::AnyInvocable<void()> work) = 0;
};

// One piece of work at a time on an executor, and its result.
template <typename Result>
class Job {
 public:
  explicit Job(Executor& executor) : executor_(executor) {}

  // A job is running from Start until its result has been taken.
  bool running() const { return state_ != nullptr; }

  void Start(absl::AnyInvocable<Result()> work) {
    CHECK(!running());
    state_ = std::make_shared<State>();
    executor_.Run([state = state_, work = std::move(work)] mutable {
      state->result = work();
      state->done.store(true, std::memory_order_release);
    });
  }

  // Returns the result, once, when there is one.
  std::optional<Result> Take() {
    if (!running() || !state_->done.load(std::memory_order_acquire)) return std::nullopt;
    return std::move(std::exchange(state_, nullptr)->result);
  }

 private:
  struct State {
    std::optional<Result> result;
    std::atomic<bool> done = false;
  };

  Executor& executor_;
  std::shared_ptr<State> state_;
};

}  // namespace oncesink
