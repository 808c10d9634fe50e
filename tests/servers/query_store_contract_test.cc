#include <ranges>

#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "clients/http/transport.h"
#include "nlohmann/json.hpp"
#include "sinks/clickhouse/clickhouse.h"
#include "sinks/opensearch/opensearch.h"
#include "tests/servers/scratch_topics.h"

namespace oncesink {
namespace {

// Neither store keeps rows in the order of their arrival, so each row has its place in Kafka.
class QueryStoreRig : public SinkRig {
 public:
  std::string RefusedNumber() const override { return "-1"; }

 protected:
  explicit QueryStoreRig(const char* variable) : url_(ServiceAddress(variable)) {}

  std::string Call(const char* method, const std::string& path, const std::string& body) {
    const http::Response response =
        http::Exchange(*transport_, {.settings = &settings_,
                                     .method = method,
                                     .url = url_ + path,
                                     .headers = {"Content-Type: application/json"},
                                     .body = body.empty() ? std::nullopt : std::optional(body),
                                     .keep_bytes = 1 << 24})
            .value();
    CHECK_EQ(response.status, 200) << response.Describe();
    return response.body;
  }

  std::unique_ptr<Sink> Make(const SinkType& type, std::string_view json,
                             const std::string& ledger) {
    return ParseSinkConfig(type, absl::Substitute(json, url_, name_))
        .make({.ledger = {.name = ledger, .prefix = topics_.prefix()},
               .log = Log(),
               .kafka = topics_.properties()});
  }

  const std::string& name() const { return name_; }

 private:
  const std::string url_;
  const std::string name_ = UniqueName();
  ScratchTopics topics_;
  const http::Settings settings_;
  const std::unique_ptr<http::Transport> transport_ = http::MakeCurlTransport();
};

class ClickHouseRig final : public QueryStoreRig {
 public:
  ClickHouseRig() : QueryStoreRig("CLICKHOUSE_URL") {
    Run("CREATE DATABASE $0");
    Run("CREATE TABLE $0.events (id String, n Int32, at Int64, CONSTRAINT c CHECK n >= 0) "
        "ENGINE = MergeTree ORDER BY at SETTINGS non_replicated_deduplication_window = 1000");
  }
  ~ClickHouseRig() override { Run("DROP DATABASE $0 SYNC"); }

  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    return Make(clickhouse_sink::Type(),
                R"({"type": "clickhouse", "url": "$0", "table": "$1.events",
                    "columns": {"at": "offset"}})",
                ledger_name);
  }

  std::vector<std::string> Stored() override {
    return absl::StrSplit(Run("SELECT id FROM $0.events ORDER BY at"), '\n', absl::SkipEmpty());
  }

 private:
  std::string Run(std::string_view sql) { return Call("POST", "", absl::Substitute(sql, name())); }
};

class OpenSearchRig final : public QueryStoreRig {
 public:
  OpenSearchRig() : QueryStoreRig("OPENSEARCH_URL") {
    Call("PUT", "/" + name(), R"({"mappings": {"properties": {"n": {"type": "byte"}}}})");
  }
  ~OpenSearchRig() override { Call("DELETE", "/" + name(), ""); }

  std::string RefusedNumber() const override { return "1000"; }

  // The tests' ledgers and partitions have the same offsets.
  std::unique_ptr<Sink> Connect(const std::string& ledger_name) override {
    return Make(opensearch_sink::Type(),
                R"({"type": "opensearch", "url": "$0", "index": "$1",
                    "id": "{{offset}} {{partition}} {{value.id}}"})",
                ledger_name);
  }

  std::vector<std::string> Stored() override {
    Call("POST", "/" + name() + "/_refresh", "");
    const auto found = nlohmann::json::parse(Call("GET", "/" + name() + "/_search?size=10000", ""));
    std::multimap<int, std::string> by_offset;
    for (const nlohmann::json& hit : found["hits"]["hits"])
      by_offset.emplace(std::stoi(hit["_id"].get<std::string>()), hit["_source"]["id"]);
    return std::ranges::to<std::vector>(std::views::values(by_offset));
  }
};

INSTANTIATE_TEST_SUITE_P(ClickHouse, SinkContract,
                         testing::Values([] { return std::make_unique<ClickHouseRig>(); }));
INSTANTIATE_TEST_SUITE_P(OpenSearch, SinkContract,
                         testing::Values([] { return std::make_unique<OpenSearchRig>(); }));

}  // namespace
}  // namespace oncesink
