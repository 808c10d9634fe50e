#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/socket_waiter.h"
#include "base/status.h"
#include "clients/postgres/error.h"
#include "clients/postgres/settings.h"
#include "clients/postgres/wire.h"

namespace oncesink::postgres {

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
  // Runs the pipeline up to its first error.
  absl::StatusOr<std::vector<Result>> Flush();
  // Queues, flushes, and returns this statement's result.
  absl::StatusOr<Result> Run(const std::string& sql, const Params& params = {});

  // Runs statements that are separated by semicolons. They are sent as one message, so a worker
  // that freezes cannot leave them half done.
  absl::Status RunScript(const std::string& sql);

  // Returns the types that the server infers for a statement's parameters.
  absl::StatusOr<std::vector<Oid>> ParameterTypes(const std::string& sql);

  // `sql` is a script that ends in COPY ... FROM STDIN. Errors in the rows show at EndCopy.
  absl::Status BeginCopy(const std::string& sql);
  absl::Status Copy(std::string_view bytes);
  absl::Status EndCopy();

  // Runs the pipeline and COMMIT. If the answer does not come, the status is ReplyLost.
  absl::Status Commit();
  // Ends the open transaction, if there is one.
  void Rollback();

  // Returns what the server said in the last failed call; empty if it said nothing.
  const ServerError& last_error() const { return last_error_; }
  bool stores_utf8() const;
  // A transaction that has failed, and waits for a rollback, counts too.
  bool in_transaction() const;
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
  absl::Status Send(const std::string& sql, const Params& params);
  absl::Status SendScript(const std::string& sql);
  absl::Status Exchange(bool writing);
  absl::StatusOr<Result> NextResult();
  absl::StatusOr<Result> ReadUntilIdle();
  void Note(const Result& result, size_t statement);
  absl::Status Verdict();
  absl::Status Break(std::string_view cause = "");
  PGconn* raw() const { return connection_.get(); }

  Settings settings_;
  SocketWaiter waiter_;
  std::unique_ptr<PGconn, void (*)(PGconn*)> connection_{nullptr, PQfinish};
  size_t queued_ = 0;
  std::string last_queued_;
  absl::Status queue_status_;
  ServerError last_error_;
  ServerError closing_error_;  // Why the server closed the connection while it was idle.
  bool ends_with_transaction_ = false;
  absl::Duration silence_interval_;
  std::function<void()> on_silence_;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace oncesink::postgres
