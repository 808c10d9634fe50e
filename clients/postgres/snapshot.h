#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "base/socket_deadlines.h"
#include "base/status.h"
#include "clients/postgres/settings.h"
#include "clients/postgres/wire.h"

namespace oncesink::postgres {

// One read-only transaction, through libpqxx. All its queries see the database as it was at the
// first. The server may stay silent for the settings' timeout.
//
// One thread at a time uses it, but any may call Interrupt.
class Snapshot {
 public:
  using Visit = absl::FunctionRef<absl::Status(const Rows&)>;

  explicit Snapshot(Settings settings);
  ~Snapshot();

  // Visits a query's rows, a few MiB at a time. After a failure the snapshot is of no more use.
  absl::Status Query(const std::string& sql, Visit visit);
  // Does the same, but the snapshot outlasts a failure that is bad data.
  absl::Status TryQuery(const std::string& sql, Visit visit);
  absl::Status Execute(const std::string& sql);

  // Fails the current wait and every later one.
  void Interrupt();

 private:
  struct Session;

  absl::Status Open();
  absl::Status Run(const std::string& sql, Visit visit);

  const Settings settings_;
  SocketDeadlines deadlines_;
  absl::Mutex mutex_;
  std::optional<SocketDeadlines::Timer> timer_ ABSL_GUARDED_BY(mutex_);
  bool is_interrupted_ ABSL_GUARDED_BY(mutex_) = false;
  std::unique_ptr<Session> session_;
};

}  // namespace oncesink::postgres
