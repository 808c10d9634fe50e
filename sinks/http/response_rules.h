// Reads what a successful status has in its body, for receivers that report errors there.
#pragma once

#include <optional>

#include "base/secrets.h"
#include "clients/http/transport.h"
#include "config/options.h"
#include "record/filter.h"
#include "record/json.h"
#include "sinks/planned/destination.h"

namespace oncesink::http_sink {

inline constexpr size_t kLargestResponse = 8 << 20;

// A route's `response` keys. A filter with no conditions is not set.
struct ResponseRules {
  bool are_set() const {
    return items || !success.conditions.empty() || !reject.conditions.empty() ||
           !retry.conditions.empty();
  }

  std::optional<Selector> items;
  Filter success;
  Filter reject;
  Filter retry;
};

void DeclareResponseRules(config::Options& options, ResponseRules& rules);
void CheckResponseRules(const config::Options& options, const ResponseRules& rules);

// One thread at a time uses it.
class ResponseReader {
 public:
  // The masks must outlive it.
  explicit ResponseReader(const Masks& masks) : masks_(masks) {}

  // The request had so many records. A body of another shape than the rules expect is a failure.
  planned::Answer Read(const ResponseRules& rules, const http::Response& response, size_t records);

 private:
  absl::StatusOr<Value> Parse(const http::Response& response);

  const Masks& masks_;
  JsonParser parser_;
  Arena arena_;
};

}  // namespace oncesink::http_sink
