#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "clients/http/authorizer.h"
#include "record/formats/schema.h"

namespace oncesink {

// How to reach a schema registry.
struct RegistryConfig {
  std::vector<config::Deferred> urls;
  http::Auth auth;
  config::Map<config::Deferred> headers;
  http::Settings settings;
};

config::Type<RegistryConfig> RegistryConfigType();
void DeclareRegistry(config::Options& options, RegistryConfig& config);

// Asks a registry with Confluent's API. Every call blocks. One thread at a time uses it, but any
// may call Interrupt.
class RegistryClient {
 public:
  explicit RegistryClient(const RegistryConfig& config)
      : config_(config), authorizer_(config.auth, config.settings) {}

  // It is like SchemaSource::Find, but waits for the answer.
  absl::StatusOr<std::shared_ptr<const Schema>> Fetch(std::string_view id,
                                                      std::string_view subject);
  // Checks whether it answers as a registry does.
  absl::Status Probe();

  void Interrupt() { transport_->Interrupt(); }

 private:
  struct Gathered {
    Arena arena;
    std::vector<SchemaText> texts;
    std::set<std::string> paths;
  };

  // A registry need not have the routes that give lists. Their absence is bad data, not an outage.
  enum class Answer { kSchema, kList };

  absl::StatusOr<Value> GetById(std::string_view id, std::string_view subject, Arena& arena);
  // Returns the context in which a schema's references are, as the start of a subject: ":.name:",
  // or empty for the one that the registry picks.
  absl::StatusOr<std::string> ContextOfId(const Value& schema, std::string_view id,
                                          std::string_view subject, Arena& arena);
  absl::StatusOr<std::string> ContextOfGuid(std::string_view guid, std::string_view subject,
                                            Arena& arena);
  absl::Status Gather(const Value& answer, std::string_view name, std::string_view context,
                      Gathered& gathered);
  absl::StatusOr<Value> Get(const std::string& path, Answer expected, Arena& arena);
  absl::StatusOr<Value> GetFrom(const std::string& url, const std::string& path, Answer expected,
                                Arena& arena);

  const RegistryConfig& config_;
  http::Authorizer authorizer_;
  const std::unique_ptr<http::Transport> transport_ = http::MakeCurlTransport();
  JsonParser json_;
  size_t next_url_ = 0;
};

}  // namespace oncesink
