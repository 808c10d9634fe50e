#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "sinks/planned/destination.h"
#include "sinks/planned/request_sender.h"
#include "sinks/sink.h"

namespace oncesink::planned {

// Does Sink::Encode and Sink::Commit for a destination that can be neither fenced nor rolled back.
// It sends only what a stored plan holds, so a successor or a zombie can only repeat a request.
//
// One commit sends for a while what the last one planned. It then stores three things at once: the
// settled records at the start of the batch, the outcomes of later ones, and a plan for the rest.
//
// The sink's config must set `unfinished` to ListPlanned. One thread at a time uses it.
class Driver {
 public:
  // The ledger may be in any store. All that is passed by reference must outlive the driver.
  Driver(const RequestFormat& format, Endpoint& endpoint, Ledger& ledger, std::string ledger_name,
         const Clock& clock)
      : format_(format),
        ledger_(ledger),
        ledger_name_(std::move(ledger_name)),
        clock_(clock),
        sender_(endpoint, clock) {}

  // Puts the stored plan's requests in order. If there are any, new ones are planned only at the
  // end of Commit, since the answers decide which copies are writes. Otherwise they are planned
  // here.
  absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& batch, const Verdicts& judged) const;
  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded);

 private:
  void ForgetUnsent(const RequestQueue& queue, BatchPlan& plan);

  const RequestFormat& format_;
  Ledger& ledger_;
  const std::string ledger_name_;
  const Clock& clock_;
  RequestSender sender_;
  std::string token_;
  absl::flat_hash_set<RequestId> unsent_;  // They were planned under that token, and never started.
};

}  // namespace oncesink::planned
