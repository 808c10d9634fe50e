#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "clients/http/settings.h"
#include "config/options.h"
#include "record/filter.h"
#include "sinks/http/templates.h"

namespace oncesink::http_sink {

enum class Order { kKey, kPartition, kNone, kStrict };

using Statuses = std::bitset<1000>;

// One way to send a record.
struct Route {
  Filter filter;

  std::optional<Url> url;
  Template method;
  config::Map<HeaderValue> headers;
  BodyFormat body_format = BodyFormat::kJson;
  std::optional<Template> body;
  bool sends_tombstones = false;
  Template delete_method;

  int64_t records_per_request = 1;
  int64_t max_request_bytes = 0;
  std::optional<bool> as_lines;

  std::string key_header;
  bool quotes_key = false;
  std::optional<Template> key;
  uint32_t key_style = 0;  // A hash of the header's name and the quoting.

  Statuses success;
  Statuses reject;

  Order order = Order::kKey;
  int64_t concurrency = 0;
  std::optional<double> rate_limit;

  http::Settings settings;
  http::Auth auth;
  std::vector<config::Deferred> signing_secrets;

  // Otherwise it shares them with the sink's other routes.
  bool has_own_limits = false;
  bool has_own_auth = false;

  bool groups() const { return records_per_request > 1; }
  bool sends_lines() const {
    return groups() && as_lines.value_or(body_format != BodyFormat::kJson);
  }
  bool has_header(std::string_view name) const;
};

struct Config {
  Route base;
  std::vector<Route> routes;  // Just the base, if none are written.

  config::Node written;
  config::Exposure exposure;
};

void DeclareConfig(config::Options& options, Config& config);
void CheckConfig(const config::Options& options, Config& config);

}  // namespace oncesink::http_sink
