// What a planned sink supplies: how records become a request, and how a request is sent and its
// answer read. The rest of this folder does all else, and knows no protocol.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/status.h"
#include "idempotency/request_key.h"
#include "record/record.h"

namespace oncesink::planned {

// Which requests wait for each other.
enum class Order { kKey, kPartition, kNone, kStrict };

// One way to send records. A sink derives a type that adds its own settings.
struct Route {
  Order order = Order::kKey;
  int64_t records_per_request = 1;
  int64_t max_request_bytes = 0;
  int64_t concurrency = 0;
  std::optional<double> rate_limit;  // It counts requests a second.
  bool has_own_limits = false;       // Otherwise it shares those two with its host's other routes.

  // One record of a request may be sent again after the others have taken effect.
  bool retries_items = false;

  bool groups() const { return records_per_request > 1; }
};

// A request in the sink's own form.
class Request {
 public:
  virtual ~Request() = default;

  // Returns a hash of what a repeat must not change. It is stored in the plan.
  virtual uint32_t Digest() const = 0;

  // These three are asked of requests with one record, to decide which records share a request.
  virtual bool goes_alone() const = 0;
  virtual bool GoesWith(const Request& other) const = 0;
  virtual size_t bytes() const = 0;
};

// Turns records into requests. It does no I/O, and each failure is bad data. It must be
// thread-safe, since the next batch is planned while this one is sent.
class RequestFormat {
 public:
  virtual ~RequestFormat() = default;

  // Returns one of the endpoint's routes, or null for a record that is to be ignored.
  virtual absl::StatusOr<const Route*> RouteOf(const Record& record) const = 0;
  // The same records and key must always give the same digest.
  virtual absl::StatusOr<std::unique_ptr<Request>> Build(const Route& route,
                                                         absl::Span<const Record* const> records,
                                                         const RequestKey& key) const = 0;
};

// Names a request for as long as it is planned. It comes from the request's key.
enum class RequestId : uint64_t {};

// What the endpoint has said to one request.
struct Answer {
  enum class Kind {
    kDelivered,
    kRefused,     // None of it took effect, and the same request will never succeed.
    kFailed,      // It is tried again.
    kOverloaded,  // It is tried again, and fewer requests go to its host for a while.
    kByItem,      // Each record has an outcome of its own.
  };
  // A record that has failed took no effect. It is sent again in a new request, with a new key.
  struct Item {
    Kind kind = Kind::kDelivered;
    std::string problem;
  };

  RequestId id{};
  Kind kind = Kind::kFailed;
  std::string problem;         // It says why, for people, and holds no secret.
  absl::Duration retry_after;  // The endpoint asks for this wait.
  std::vector<Item> items;     // For kByItem, there is one for each record, in order.
};

// Carries many requests at once. Times are those of the steady clock. One thread at a time uses it.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

  virtual std::vector<const Route*> routes() const = 0;
  // The host is named in messages, and its routes share their limits.
  virtual std::string HostOf(const Route& route) const = 0;

  // Does or begins what the route's requests need first, such as a login. Returns nothing if they
  // may start now, and otherwise when to ask again.
  virtual std::optional<absl::Duration> Prepare(const Route& /*route*/, absl::Duration /*now*/) {
    return std::nullopt;
  }
  // Fails if the route's requests cannot start because that has failed.
  virtual absl::Status CheckPrepared(const Route& /*route*/, absl::Duration /*now*/) const {
    return absl::OkStatus();
  }

  // Requests need to make progress only during Wait. A cancelled one gets no answer.
  virtual void Start(RequestId id, const Route& route, std::unique_ptr<Request> request,
                     absl::Duration now) = 0;
  virtual void Cancel(RequestId id) = 0;
  // Returns as soon as it has news, and otherwise after about `timeout`.
  virtual absl::StatusOr<std::vector<Answer>> Wait(absl::Duration timeout) = 0;
};

}  // namespace oncesink::planned
