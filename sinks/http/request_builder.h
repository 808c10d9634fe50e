#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sinks/http/config.h"
#include "sinks/planned/destination.h"

namespace oncesink::http_sink {

// The parts of a request that come from its records.
struct Message final : planned::Request {
  // It covers the key and the body. The URL and headers may change, so that a wrong one can be
  // mended.
  uint32_t Digest() const override;
  bool goes_alone() const override { return is_of_tombstone; }
  bool GoesWith(const planned::Request& other) const override;
  size_t bytes() const override { return body ? body->size() : 0; }

  std::string method;
  std::string url;
  std::vector<std::string> headers;
  std::optional<std::string> body;
  std::string key;
  uint32_t key_style = 0;  // A hash of how the key is sent.
  bool is_of_tombstone = false;
  size_t records = 0;
  std::string topic;  // It is set only if batch_body may show it.
};

// Turns records into messages, by the templates of the config's routes. It is thread-safe.
class RequestBuilder final : public planned::RequestFormat {
 public:
  RequestBuilder(const Config& config, bool value_has_fields)
      : config_(config), value_has_fields_(value_has_fields) {}

  absl::StatusOr<const planned::Route*> RouteOf(const Record& record) const override;
  // Returns a Message. The first record gives all of it but the body.
  absl::StatusOr<std::unique_ptr<planned::Request>> Build(const planned::Route& route,
                                                          absl::Span<const Record* const> records,
                                                          const RequestKey& key) const override;

 private:
  absl::Status Fill(const Route& route, absl::Span<const Record* const> records,
                    const RequestKey& key, Message& message) const;
  absl::Status AppendBody(const Route& route, const Record& record, std::string& out) const;
  absl::Status AppendJoined(const Route& route, absl::Span<const Record* const> records,
                            std::string& out) const;

  const Config& config_;
  const bool value_has_fields_;
};

}  // namespace oncesink::http_sink
