#pragma once

#include <optional>
#include <string>

#include "clients/http/client.h"
#include "record/template.h"

namespace oncesink::opensearch_sink {

// What a record does. A tombstone's is kDelete.
enum class Action { kIndex, kCreate, kUpdate, kDelete };

// Returns it as the bulk API spells it.
std::string_view NameOf(Action action);

// The config's `sink` object.
struct Config {
  bool deletes() const { return !ignores_tombstones.value_or(mode == Action::kCreate); }
  // Otherwise versions come from the record, or there are none.
  bool makes_versions() const { return mode == Action::kIndex && !version; }

  http::Server server;
  Template index;
  std::optional<Template> id;
  std::optional<Template> routing;
  Action mode = Action::kIndex;
  std::optional<Selector> version;
  std::optional<bool> ignores_tombstones;
  std::string pipeline;
  int64_t max_request_bytes = 0;
  std::optional<bool> uses_fences;

  config::Node written;
  config::Exposure exposure;
};

void DeclareConfig(config::Options& options, Config& config);
void CheckConfig(const config::Options& options, Config& config);

// It is bad data unless an index may have that name.
absl::Status CheckIndexName(std::string_view name);

}  // namespace oncesink::opensearch_sink
