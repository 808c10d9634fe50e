#include "sinks/opensearch/opensearch.h"

#include <algorithm>
#include <set>

#include "absl/strings/strip.h"
#include "sinks/opensearch/bulk_step.h"
#include "sinks/opensearch/note.h"
#include "sinks/opensearch/read_back.h"
#include "sinks/planned/step_sink.h"

namespace oncesink::opensearch_sink {
namespace {

// The server is idle while the ledger is written, so a batch is several requests.
constexpr BatchLimits kBatchOfBulks = {
    .max_records = 50'000, .max_bytes = 32 << 20, .linger = absl::Milliseconds(100)};

bool FindsDocumentsByRow(const Config& config) {
  const auto reads_row = [](const std::optional<Template>& text) {
    return text && std::ranges::any_of(text->parts(), [](const Template::Part& part) {
             return part.hole && part.hole->selector.reads_row();
           });
  };
  return reads_row(config.index) || reads_row(config.id) || reads_row(config.routing);
}

class OpenSearchStore final : public planned::StepStore {
 public:
  OpenSearchStore(std::shared_ptr<const Config> config, const SinkContext& context,
                  SinkEvents& events)
      : config_(std::move(config)), session_{*config_, context, events} {
    for (const char* event : {"bulk", "conflict", "deferral", "split", "lookup"})
      events.Add(event, 0);
  }

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) override {
    RETURN_IF_ERROR(CheckServer());
    std::vector<std::string> notes;
    if (!config_->server.settings.verifies_tls)
      notes.emplace_back("tls.verify is false, so anyone on the way can pose as the server");
    if (config_->uses_fences == false) notes.push_back(NoFenceNote("sink.fence is false"));
    if (session_.context.is_replica && config_->mode != Action::kCreate &&
        FindsDocumentsByRow(*config_))
      notes.emplace_back(
          "sink.index, id or routing is built from the row; an update that changes that field "
          "leaves the old document");
    std::set<std::string> names;
    for (const std::string& topic : topics) {
      const Partition partition = {topic};
      if (!config_->index.depends_only_on_topic()) continue;
      ASSIGN_OR_RETURN(std::string name,
                       IndexOf(*config_, {.partition = &partition, .value_bytes = ""}));
      names.insert(std::move(name));
    }
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(const Place place, session_.cluster.Locate(name));
      RETURN_IF_ERROR(session_.entrances.CheckPlace(name, place));
      if (place.kind == Place::Kind::kMissing && session_.context.only_checking)
        notes.push_back(absl::StrCat(name, " does not exist, and will be created"));
      if (place.kind == Place::Kind::kAlias && config_->mode != Action::kCreate)
        notes.push_back(absl::StrCat(name,
                                     " is an alias; once it moves on, a record no longer "
                                     "changes or deletes a document in the earlier index"));
    }
    return notes;
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& position) override {
    if (record.is_tombstone() && !config_->deletes()) return "";
    ASSIGN_OR_RETURN(const std::string suffix, IdSuffixOf(position));
    ASSIGN_OR_RETURN(Operation operation, OperationOf(*config_, record, suffix));
    const Entrance entrance = {.index = operation.index, .pipeline = config_->pipeline};
    std::string lines;
    AppendItem({std::move(operation), 0, &entrance}, lines);
    return std::string(absl::StripSuffix(lines, "\n"));
  }

  void Interrupt() override { session_.cluster.Interrupt(); }

  std::unique_ptr<planned::Step> Begin(const Batch& batch, bool /*may_ask*/) override {
    return std::make_unique<BulkStep>(session_, batch);
  }

  absl::StatusOr<std::unique_ptr<planned::Step>> Resume(planned::BatchPlan& plan,
                                                        absl::Span<const size_t> planned,
                                                        planned::Notes notes) override {
    auto step = std::make_unique<BulkStep>(session_, plan.batch());
    RETURN_IF_ERROR(step->Resume(plan, planned, notes));
    return step;
  }

  absl::Status ShutFences(const std::string& prefix,
                          absl::FunctionRef<bool(std::string_view)> is_chosen) override {
    return session_.entrances.Shut(prefix, is_chosen);
  }

 private:
  // A user who may only write gets 403 for both, which still shows that the login is right.
  absl::Status CheckServer() {
    Cluster& cluster = session_.cluster;
    absl::StatusOr<Reply> reply;
    for (size_t tried = 0; tried < config_->server.urls.size() && !reply.ok(); ++tried)
      reply = cluster.Call("GET", "/");
    RETURN_IF_ERROR(reply.status());
    if (reply->status == 404 || (reply->ok() && reply->body.Field("version").is_absent()))
      return Unavailable(
          "sink.url answers, but not as the root of OpenSearch or Elasticsearch does; an index's "
          "name goes in sink.index");
    if (!reply->ok() && reply->status != 403) return cluster.Trouble(*reply);
    if (config_->pipeline.empty() || config_->pipeline == "_none") return absl::OkStatus();
    ASSIGN_OR_RETURN(const Reply pipeline,
                     cluster.Call("GET", "/_ingest/pipeline" + Segment(config_->pipeline)));
    if (pipeline.status != 404) return absl::OkStatus();
    return Unavailable("sink.pipeline names ", config_->pipeline,
                       ", which does not exist; create it");
  }

  const std::shared_ptr<const Config> config_;
  Session session_;
};

// An update has only some fields, and under `create` the first record counts.
Succession SuccessionOf(const Config& config, const Record& later) {
  if (later.is_tombstone() && !config.deletes()) return Succession::kHasNoEffect;
  return config.makes_versions() ? Succession::kReplaces : Succession::kFollows;
}

SinkConfig Configure(const std::shared_ptr<const Config>& config) {
  SinkConfig sink =
      planned::StepSinkConfig({std::string(kStoreName), "oncesink_FENCE_",
                               [config](const SinkContext& context, SinkEvents& events) {
                                 return std::make_unique<OpenSearchStore>(config, context, events);
                               }});
  sink.read_back = [config](const SinkContext& context) { return MakeReadBack(config, context); };
  sink.batch = kBatchOfBulks;
  sink.succession = [config](const Record& /*earlier*/, const Record& later) {
    return SuccessionOf(*config, later);
  };
  return sink;
}

}  // namespace

SinkType Type() {
  return MakeSinkType<Config>("opensearch", DeclareConfig, CheckConfig, Configure);
}

SinkType ElasticsearchType() {
  SinkType type = Type();
  type.name = "elasticsearch";
  type.reference = "This is another name for [`opensearch`](#sink-opensearch).\n";
  return type;
}

}  // namespace oncesink::opensearch_sink
