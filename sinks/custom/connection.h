#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "base/secrets.h"
#include "idempotency/ledger/keyed_ledger.h"
#include "oncesink/sink.h"
#include "record/selector.h"

namespace oncesink::custom_sink {

// Calls a user's sink, made when first needed and again after a failure. Its exceptions end here.
// One thread at a time uses it, but any may call Interrupt.
class Connection final : public KeyedStore {
 public:
  using Make = std::function<absl::StatusOr<std::unique_ptr<sdk::Sink>>()>;

  // `masks` are for the sink's messages, since its library may quote a setting.
  explicit Connection(Make make, Masks masks = {})
      : make_(std::move(make)), masks_(std::move(masks)) {}

  absl::Status Open();
  void Close() { sink_.reset(); }
  absl::Status Transact(bool writes, absl::FunctionRef<absl::Status()> work) override;
  // These are the parts of Transact. A failure is passed to Abort, which returns it and drops the
  // sink. Rollback keeps the sink.
  absl::Status Begin(bool writes);
  absl::Status Commit(bool writes);
  absl::Status Rollback();
  absl::Status Abort(const absl::Status& cause);
  absl::Status Put(std::string_view key, std::string_view value) override;
  absl::Status Erase(std::string_view key) override;
  absl::Status Scan(std::string_view first, std::string_view end, Visitor visit) override;
  // Returns whether the sink had a use for it. It is bad data if it is rejected.
  absl::StatusOr<bool> Write(const Record& record);

  // Fails every later call. The current one ends by the sink's own timeout.
  void Interrupt() { interrupted_ = true; }

 private:
  class View;

  sdk::Status Try(absl::FunctionRef<sdk::Status()> call) const;
  absl::Status Call(absl::FunctionRef<sdk::Status()> call) const;

  const Make make_;
  const Masks masks_;
  std::unique_ptr<sdk::Sink> sink_;
  std::atomic<bool> interrupted_ = false;
  absl::flat_hash_map<std::string, absl::StatusOr<Selector>> selectors_;
};

}  // namespace oncesink::custom_sink
