#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "clients/http/settings.h"
#include "config/options.h"
#include "record/filter.h"
#include "sinks/http/response_rules.h"
#include "sinks/http/signature.h"
#include "sinks/http/templates.h"
#include "sinks/planned/destination.h"

namespace oncesink::http_sink {

using planned::Order;

using Statuses = std::bitset<1000>;

// One way to send a record over HTTP.
struct Route : planned::Route {
  Filter filter;

  std::optional<Url> url;
  Template method;
  config::Map<HeaderValue> headers;
  BodyFormat body_format = BodyFormat::kJson;
  std::optional<Template> body;
  bool sends_tombstones = false;
  Template delete_method;

  std::optional<bool> as_lines;
  std::optional<Template> batch_body;

  std::string key_header;
  bool quotes_key = false;
  std::optional<Template> key;
  uint32_t key_style = 0;  // A hash of the header's name and the quoting.

  Statuses success;
  Statuses reject;
  ResponseRules response;

  http::Settings settings;
  http::Auth auth;
  Signing signing;

  bool has_own_auth = false;  // Otherwise it shares the login of the sink's other routes.

  // Returns whether a body is a list of records, even if it has only one.
  bool joins() const { return groups() || batch_body; }
  bool sends_lines() const {
    return groups() && as_lines.value_or(body_format != BodyFormat::kJson);
  }
  bool has_header(std::string_view name) const;
};

// The config's `sink` object.
struct Config {
  Route base;
  std::vector<Route> routes;  // Just the base, if none are written.

  config::Node written;
  config::Exposure exposure;
};

void DeclareConfig(config::Options& options, Config& config);
void CheckConfig(const config::Options& options, Config& config);

}  // namespace oncesink::http_sink
