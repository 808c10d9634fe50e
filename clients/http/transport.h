#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/secrets.h"
#include "base/status.h"
#include "clients/http/settings.h"

namespace oncesink::http {

// Names a request among those in flight.
enum class Ticket : uint64_t {};

// One request, with all that it is sent with.
struct Request {
  const Settings* settings = nullptr;  // They must outlive the transport.
  std::string method;                  // Empty to connect, and send nothing.
  std::string url;
  std::vector<std::string> headers;  // Each as "Name: value".
  std::optional<std::string> body;
  size_t keep_bytes = 4096;  // Of the response's body.
  // Otherwise it is sent again, unasked, if its connection is lost before any answer.
  bool is_sent_at_most_once = false;
  std::string wanted_header;  // The name of one that the response should keep.
  // If set, it gets the body of a 200 piece by piece, and returns whether to go on. The timeout
  // then is for a silence, and not for the whole.
  std::function<bool(std::string_view)> receive;
  // It takes the place of `body` for bytes that are too many to copy. They must outlive the
  // request.
  std::optional<std::string_view> lent_body;
};

// How a request has ended, with or without an answer.
struct Response {
  Ticket ticket{};
  int status = 0;     // 0 if there was no answer.
  std::string error;  // Why there was none, or only a part.
  std::string body;   // Its start.
  absl::Duration retry_after;
  std::string wanted_header;

  // Describes the response for people. It may quote the server, with secrets masked.
  std::string Describe(const Masks& also = {}) const;
};

// Carries many requests at once, and follows no redirect. One thread at a time uses it, but any may
// call Interrupt.
class Transport {
 public:
  virtual ~Transport() = default;

  // Requests make progress only during Wait.
  virtual void Start(Ticket ticket, Request request) = 0;
  virtual void Cancel(Ticket ticket) = 0;
  // Returns as soon as any have ended, and otherwise after about `timeout`.
  virtual absl::StatusOr<std::vector<Response>> Wait(absl::Duration timeout) = 0;

  // Makes the current Wait, and every later one, fail.
  virtual void Interrupt() = 0;
};

std::unique_ptr<Transport> MakeCurlTransport();

// Sends one request and waits for its response, on a transport that carries no others.
absl::StatusOr<Response> Exchange(Transport& transport, Request request);

}  // namespace oncesink::http
