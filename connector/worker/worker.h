#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>

#include "connector/cluster/board.h"
#include "connector/cluster/roster.h"
#include "connector/worker/keeper.h"

namespace oncesink {

// Takes over SIGTERM, SIGINT and SIGHUP. It must be called before any other thread exists.
void BlockSignals();

// Runs the roster's connectors, as the board orders it.
class Worker {
 public:
  struct Setup {
    std::string name;
    std::optional<std::string> only_connector;
    bool until_idle = false;
    bool outlives_connectors = false;  // Somebody may yet restart one, or make another.
  };

  Worker(Setup setup, cluster::Roster& roster, cluster::Board& board)
      : setup_(std::move(setup)), roster_(roster), board_(board) {}

  // Until a signal comes or all connectors have ended. Returns whether all went well.
  bool Run();

  // These three are thread-safe.
  // Whether its report covers the connectors.
  bool has_begun() const { return begun_; }
  bool is_stopping() const { return stopping_; }
  // Whether Run's loop still turns.
  bool is_alive() const;

 private:
  // Returns whether any connector is active.
  bool Tend();
  void Restart(const cluster::RestartRow& order);
  void ShowRates() const;
  bool Conclude() const;

  const Setup setup_;
  cluster::Roster& roster_;
  cluster::Board& board_;
  const SystemClock clock_;
  Doorbell news_;
  std::map<std::string, Keeper> keepers_;
  std::atomic<bool> begun_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int64_t> tended_at_s_ = absl::ToInt64Seconds(clock_.Steady());
};

}  // namespace oncesink
