// A connector's config, as Kafka Connect's tools send and expect it.
#pragma once

#include <string>

#include "connector/api/context.h"

namespace oncesink::api {

// What Connect calls a plugin is a type of sink.
std::string ClassOf(const SinkType& sink);
// Finds a sink by its class, that name's last part, or its type. Returns null if there is none.
const SinkType* FindSink(absl::Span<const SinkType> sinks, std::string_view name);

// Returns the request's body, which must be a JSON object.
absl::StatusOr<config::Node> BodyOf(const Request& request);

// Returns what the keys of a connector and of its kind of sink declare.
config::Exposure ConnectorExposure(const config::Node& written, absl::Span<const SinkType> sinks);

// Returns the config with `connector.class`, and with secrets masked.
Json ShowConfig(const config::Node& written, absl::Span<const SinkType> sinks);

// A config that was sent to the API, and what is wrong with it.
struct Submission {
  config::Node written;       // With Connect's names turned into ours, and masked secrets put back.
  config::Problems problems;  // With secrets masked.
};

// Checks a config that would take `name`'s place among the connectors. It asks no server.
Submission Examine(config::Node sent, const std::string& name,
                   const cluster::DesiredConnectors::Entries& connectors,
                   const cluster::DesiredConnectors& desired);

}  // namespace oncesink::api
