#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "clients/http/authorizer.h"
#include "record/formats/schema.h"

namespace oncesink {

struct RegistryConfig {
  std::vector<config::Deferred> urls;
  http::Auth auth;
  http::Settings settings;
};

config::Type<RegistryConfig> RegistryConfigType();
void DeclareRegistry(config::Options& options, RegistryConfig& config);

// Asks a registry with Confluent's API. Every call blocks. Used by one thread at a time, except for
// Interrupt.
class RegistryClient {
 public:
  explicit RegistryClient(const RegistryConfig& config)
      : config_(config), authorizer_(config.auth, config.settings) {}

  // As SchemaSource::Find, but it waits for the answer.
  absl::StatusOr<std::shared_ptr<const Schema>> Fetch(std::string_view id);
  // Whether it answers as a registry does.
  absl::Status Probe();

  void Interrupt() { transport_->Interrupt(); }

 private:
  struct Gathered {
    Arena arena;
    std::vector<SchemaText> texts;
    std::set<std::string> paths;
  };

  absl::Status Gather(const Value& answer, std::string_view name, Gathered& gathered);
  absl::StatusOr<Value> Get(const std::string& path, Arena& arena);
  absl::StatusOr<Value> GetFrom(const std::string& url, const std::string& path, Arena& arena);

  const RegistryConfig& config_;
  http::Authorizer authorizer_;
  const std::unique_ptr<http::Transport> transport_ = http::MakeCurlTransport();
  JsonParser json_;
  size_t next_url_ = 0;
};

}  // namespace oncesink
