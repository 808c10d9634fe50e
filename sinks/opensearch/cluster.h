#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "record/json.h"
#include "sinks/context.h"
#include "sinks/opensearch/config.h"

namespace oncesink::opensearch_sink {

// An answer. Its body lasts until the cluster's next call.
struct Reply {
  bool ok() const { return status / 100 == 2; }
  std::string_view error_type() const { return body.Field("error").Field("type").text(); }

  int status = 0;
  Value body;  // It is absent unless it is JSON.
  std::string_view text;
};

// What a name stands for.
struct Place {
  enum class Kind { kMissing, kIndex, kAlias, kDataStream };

  Kind kind = Kind::kMissing;
  std::string write_index;
  std::string alias_routing;
  std::string default_pipeline;
  bool runs_pipeline = false;
  bool is_time_series = false;
  bool trims_source = false;  // It does not keep each document whole.
};

// The REST API of OpenSearch or Elasticsearch. One thread at a time uses it, but any may call
// Interrupt.
class Cluster {
 public:
  // The config must outlive it.
  Cluster(const Config& config, const SinkContext& context);

  // Any answer is a success. `sender` is how the list of running tasks will name the request.
  absl::StatusOr<Reply> Call(std::string_view method, std::string path,
                             std::optional<std::string> body = {}, std::string_view sender = "");
  // Does the same, but fails unless the status says that all is well.
  absl::StatusOr<Value> Ask(std::string_view method, std::string path,
                            std::optional<std::string> body = {});
  // Returns the outage, or the denial, that an answer means.
  absl::Status Trouble(const Reply& reply) const;
  // Returns the `error` of an answer or of an item, for people.
  std::string Describe(const Value& error) const;

  absl::StatusOr<Place> Locate(std::string_view name);
  // Makes all that was written visible to searches.
  absl::Status Refresh(std::string_view name);
  // Returns the answer to a search, or its next page. It fails if any shard has not answered.
  absl::StatusOr<Value> Search(std::string path, std::string body);

  void Interrupt() { client_.Interrupt(); }

 private:
  const Config& config_;
  http::Client client_;
  JsonParser json_;
  Arena answer_;
};

// Returns "/name", with the name as one segment of a path.
std::string Segment(std::string_view name);
std::string JsonString(std::string_view text);

}  // namespace oncesink::opensearch_sink
