#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/owned.h"
#include "base/socket_waiter.h"
#include "base/status.h"
#include "clients/postgres/error.h"
#include "clients/postgres/settings.h"
#include "clients/postgres/wire.h"

namespace oncesink::postgres {

using RawConnection = Owned<PGconn, PQfinish>;

// Before it, the catalog lacks what the sink reads of partitions and generated columns.
inline constexpr int kOldestVersion = 12;

absl::StatusOr<RawConnection> Connect(const Settings& settings);

// One connection, made when first needed and again after it breaks. Every wait is bounded, and
// nothing outlives a transaction on the server, so a pooler may stand in between.
//
// One thread at a time uses it, but any may call Interrupt.
class Connection {
 public:
  explicit Connection(Settings settings) : settings_(std::move(settings)) {}

  // Adds a statement to the pipeline. A failure shows at the next call that returns a status.
  // The same SQL twice in a row is parsed once.
  void Queue(const std::string& sql, const Params& params = {});
  // Adds two statements. The second one's result has the types that the server infers for the
  // parameters of `sql`. It must be in a transaction, or a pooler could part them.
  void QueueDescribe(const std::string& sql);
  // Runs the pipeline up to its first error.
  absl::StatusOr<std::vector<Result>> Flush();
  // Queues, flushes, and returns this statement's result.
  absl::StatusOr<Result> Run(const std::string& sql, const Params& params = {});

  // Runs statements that are separated by semicolons. They are sent as one message, so a worker
  // that freezes cannot leave them half done.
  absl::Status RunScript(const std::string& sql);

  // A pipeline may have parts. A failure then skips only the rest of its own part.
  struct Part {
    std::vector<Result> results;
    absl::Status status;
    ServerError error;
  };
  void EndPart();
  // Has the server parse this SQL only once for all the parts that follow. Call it in the first.
  void Prepare(const std::string& sql);
  // Runs the parts, of which there must be some. It stops at the first failure that `visit`
  // returns, and drops the connection then.
  absl::Status FlushParts(absl::FunctionRef<absl::Status(Part)> visit);

  // `sql` is a script that ends in a binary COPY ... FROM STDIN. The results of the statements
  // before that go to `results`, as text. Any other statement that follows first ends the COPY.
  absl::Status BeginCopy(const std::string& sql, std::vector<Result>* results = nullptr);
  bool is_copying() const { return connection_ != nullptr && is_copying_; }
  // Takes whole or partial tuples. Errors in them show at EndCopy.
  absl::Status Copy(std::string_view bytes);
  absl::Status EndCopy();

  // Runs the pipeline and COMMIT. If the answer does not come, the status is ReplyLost.
  absl::Status Commit();
  // Ends the open transaction, if there is one. Returns whether the connection has lasted.
  bool Rollback();
  // The next call connects again.
  void Close() { connection_.reset(); }

  // Returns what the server said in the last failed call; empty if it said nothing.
  const ServerError& last_error() const { return last_error_; }
  bool stores_utf8() const;
  // Returns nothing while there is no connection.
  std::optional<int> major_version() const;
  // A transaction that has failed, and waits for a rollback, counts too.
  bool in_transaction() const;
  // Sends a few empty statements, once for each connection, so that round_trip() is close to true.
  absl::Status MeasureRoundTrip();
  // Returns the shortest time in which the server has answered on this connection.
  absl::Duration round_trip() const { return round_trip_; }
  const Settings& settings() const { return settings_; }
  absl::Duration timeout() const { return settings_.timeout; }

  // Has later waits call `look` whenever the server has been silent for another `interval`.
  // It must not use this connection. Null turns it off.
  void OnSilence(absl::Duration interval, std::function<void()> look);

  // Fails the current wait and every later one.
  void Interrupt();

 private:
  absl::Status Open();
  absl::Status DropIfClosedForIdleness();
  absl::Status Wait(bool writing);
  int Send(const std::string& sql, const Params& params);
  absl::Status SendScript(const std::string& sql);
  absl::Status Exchange(bool writing);
  absl::StatusOr<Result> NextResult();
  absl::Status ReadUntilIdle(std::vector<Result>* results = nullptr);
  absl::StatusOr<std::vector<Result>> ReadPart(size_t count);
  void Enqueue(absl::FunctionRef<int()> send);
  void Note(const Result& result, size_t statement);
  absl::Status Verdict();
  absl::Status Break(std::string_view cause = "");
  PGconn* raw() const { return connection_.get(); }

  Settings settings_;
  SocketWaiter waiter_;
  RawConnection connection_;
  size_t queued_ = 0;
  std::vector<size_t> parts_;  // These are the counts of statements in those that have been ended.
  std::string last_queued_;
  std::map<std::string, std::string>
      prepared_;  // These are names by SQL, until the parts have run.
  bool is_copying_ = false;
  bool is_measured_ = false;
  SystemClock clock_;
  absl::Duration sent_at_;
  absl::Duration round_trip_ = absl::InfiniteDuration();
  absl::Status queue_status_;
  ServerError last_error_;
  ServerError closing_error_;  // Why the server closed the connection while it was idle.
  bool ends_with_transaction_ = false;
  absl::Duration silence_interval_;
  std::function<void()> on_silence_;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace oncesink::postgres
