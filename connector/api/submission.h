// A connector's config, as Kafka Connect's tools send and expect it.
#pragma once

#include <string>

#include "connector/api/context.h"

namespace oncesink::api {

// What Connect calls a plugin is a type of sink.
std::string ClassOf(const SinkType& sink);
// By its class, that name's last part, or its type. Null if there is none.
const SinkType* FindSink(absl::Span<const SinkType> sinks, std::string_view name);

// The request's body, which must be a JSON object.
absl::StatusOr<config::Node> BodyOf(const Request& request);

// What the keys of a connector and of its kind of sink declare.
config::Exposure ConnectorExposure(const config::Node& written, absl::Span<const SinkType> sinks);

// With `connector.class`, and with secrets masked.
Json ShowConfig(const config::Node& written, absl::Span<const SinkType> sinks);

struct Submission {
  config::Node written;       // With Connect's names turned into ours, and masked secrets put back.
  config::Problems problems;  // With secrets masked.
};

// Checks a config that would take `name`'s place among the connectors. It asks no server.
Submission Examine(config::Node sent, const std::string& name,
                   const cluster::Roster::Entries& connectors, const cluster::Roster& roster);

}  // namespace oncesink::api
