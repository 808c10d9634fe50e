#pragma once

#include <optional>
#include <string>
#include <vector>

#include "idempotency/request_key.h"
#include "sinks/http/config.h"

namespace oncesink::http_sink {

// The parts of a request that come from its records.
struct Message {
  std::string method;
  std::string url;
  std::vector<std::string> headers;
  std::optional<std::string> body;
  std::string key;
  uint32_t key_style = 0;  // A hash of how the key is sent.

  bool goes_with(const Message& other) const {
    return method == other.method && url == other.url && headers == other.headers;
  }
  // Of what a repeat must not change. The URL and headers may, so that a wrong one can be mended.
  uint32_t Digest() const;
};

// Turns records into messages. Failures are bad data. Thread-safe.
class Composer {
 public:
  Composer(const Config& config, bool value_has_fields)
      : config_(config), value_has_fields_(value_has_fields) {}

  // Null for a record that is to be ignored.
  absl::StatusOr<const Route*> RouteOf(const Record& record) const;
  // The first record gives all but the body.
  absl::StatusOr<Message> Compose(const Route& route, absl::Span<const Record* const> records,
                                  const RequestKey& key) const;

 private:
  absl::Status AppendBody(const Route& route, const Record& record, std::string& out) const;
  absl::Status AppendJoined(const Route& route, absl::Span<const Record* const> records,
                            std::string& out) const;

  const Config& config_;
  const bool value_has_fields_;
};

}  // namespace oncesink::http_sink
