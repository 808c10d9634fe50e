#include "sinks/opensearch/cluster.h"

#include "base/text.h"

namespace oncesink::opensearch_sink {

std::string Segment(std::string_view name) {
  std::string path = "/";
  http::AppendPercentEncoded(name, path);
  return path;
}

std::string JsonString(std::string_view text) {
  std::string json;
  AppendJsonString(text, json);
  return json;
}

Cluster::Cluster(const Config& config, const SinkContext& context)
    : config_(config),
      client_(config.server, context.aws, config::MasksFor(config.written, config.exposure)) {}

absl::StatusOr<Reply> Cluster::Call(std::string_view method, std::string path,
                                    std::optional<std::string> body, std::string_view sender) {
  const bool is_lines = path.starts_with("/_bulk");
  const bool is_scroll = path.starts_with("/_search/scroll");
  http::Request request = {
      .method = std::string(method),
      .url = std::move(path),
      .headers = {absl::StrCat("Content-Type: application/", is_lines ? "x-ndjson" : "json")},
      .body = std::move(body),
      .keep_bytes = kMaxRecordBytes,
      // A repeat must first remove the fence and look for rollovers, and a scroll would skip a
      // page.
      .is_sent_at_most_once = is_lines || is_scroll};
  if (!sender.empty()) request.headers.push_back(absl::StrCat("X-Opaque-Id: ", sender));
  const absl::StatusOr<http::Response> response = client_.Send(std::move(request));
  RETURN_IF_ERROR(At("OpenSearch", response.status()));
  answer_.Clear();
  const std::string_view text = answer_.Copy(response->body);
  return Reply{response->status, json_.Parse(text, answer_).value_or(Value()), text};
}

std::string Cluster::Describe(const Value& error) const {
  if (!error.is_container()) return client_.Quote(error.text());
  std::string text = absl::StrCat(error.Field("type").text(), ": ", error.Field("reason").text());
  if (const Value cause = error.Field("caused_by").Field("reason"); !cause.is_nullish())
    absl::StrAppend(&text, ": ", cause.text());
  return client_.Quote(text);
}

absl::Status Cluster::Trouble(const Reply& reply) const {
  const Value error = reply.body.Field("error");
  const std::string message =
      absl::StrCat("OpenSearch: HTTP ", reply.status, ": ",
                   error.is_absent() ? client_.Quote(reply.text) : Describe(error));
  const bool is_denial = reply.status == 401 ||
                         (reply.status == 403 && reply.error_type() != "cluster_block_exception");
  return is_denial ? Denied(message) : Unavailable(message);
}

absl::StatusOr<Value> Cluster::Ask(std::string_view method, std::string path,
                                   std::optional<std::string> body) {
  ASSIGN_OR_RETURN(const Reply reply, Call(method, std::move(path), std::move(body)));
  // Until all nodes know of a change, one of them may still act as before.
  if (!reply.ok() || reply.body.kind() != Value::Kind::kObject ||
      reply.body.Field("acknowledged").text() == "false")
    return Trouble(reply);
  return reply.body;
}

absl::StatusOr<Place> Cluster::Locate(std::string_view name) {
  ASSIGN_OR_RETURN(
      const Reply reply,
      Call("GET", Segment(name) + "?filter_path=error,*.aliases,*.data_stream,*.mappings._source,"
                                  "*.settings.index.uuid,*.settings.index.mode,"
                                  "*.settings.index.*_pipeline"));
  if (reply.error_type() == "index_not_found_exception") return Place();
  if (!reply.ok() || reply.body.kind() != Value::Kind::kObject) return Trouble(reply);

  Place place;
  Value chosen;
  for (const Value& index : reply.body.children()) {
    const Value alias = index.Field("aliases").Field(name);
    const std::string_view is_write_index = alias.Field("is_write_index").text();
    if (index.name() == name) {
      place.kind = Place::Kind::kIndex;
      chosen = index;
    } else if (!index.Field("data_stream").is_absent()) {
      // The names of its indexes end in their generation.
      place.kind = Place::Kind::kDataStream;
      if (index.name() > chosen.name()) chosen = index;
    } else if (is_write_index == "true" ||
               (is_write_index.empty() && reply.body.children().size() == 1)) {
      place.kind = Place::Kind::kAlias;
      place.alias_routing = alias.Field("index_routing").text();
      chosen = index;
    }
  }
  if (chosen.is_absent())
    return Unavailable("alias ", name, " has no write index; set is_write_index on one of its own");
  const Value settings = chosen.Field("settings").Field("index");
  const auto pipeline = [&](std::string_view key) {
    return settings.Field(key).text() == "_none" ? "" : settings.Field(key).text();
  };
  place.write_index = chosen.name();
  place.default_pipeline = pipeline("default_pipeline");
  place.runs_pipeline = !place.default_pipeline.empty() || !pipeline("final_pipeline").empty() ||
                        !config_.pipeline.empty();
  place.trims_source = !chosen.Field("mappings").is_absent();
  place.is_time_series = settings.Field("mode").text() == "time_series";
  return place;
}

absl::Status Cluster::Refresh(std::string_view name) {
  ASSIGN_OR_RETURN(const Value answer, Ask("POST", Segment(name) + "/_refresh"));
  if (answer.Field("_shards").Field("failed").text() == "0") return absl::OkStatus();
  return Unavailable("some shards of ", name, " could not be refreshed");
}

absl::StatusOr<Value> Cluster::Search(std::string path, std::string body) {
  ASSIGN_OR_RETURN(const Value answer, Ask("POST", std::move(path), std::move(body)));
  const Value shards = answer.Field("_shards");
  if (shards.Field("successful").text() != shards.Field("total").text() ||
      answer.Field("timed_out").text() != "false")
    return Unavailable("OpenSearch: some shards have not answered a search");
  return answer;
}

}  // namespace oncesink::opensearch_sink
