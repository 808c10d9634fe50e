#include "sinks/clickhouse/clickhouse.h"

#include <set>

#include "sinks/clickhouse/read_back.h"
#include "sinks/clickhouse/resume.h"
#include "sinks/clickhouse/safety.h"
#include "sinks/planned/step_sink.h"
#include "sinks/table/succession.h"

namespace oncesink::clickhouse_sink {
namespace {

// Each insert makes a part that the server must merge, so they are few and large.
constexpr BatchLimits kBatchOfInserts = {
    .max_records = 100'000, .max_bytes = 64 << 20, .linger = absl::Seconds(1)};

class ClickHouseStore final : public planned::StepStore {
 public:
  ClickHouseStore(std::shared_ptr<const Config> config, const SinkContext& context,
                  SinkEvents& events, std::shared_ptr<table::Findings> findings)
      : config_(std::move(config)), session_{*config_, context, events, std::move(findings)} {
    for (const char* event : {"insert", "refusal", "lookup"}) events.Add(event, 0);
  }

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) override {
    RETURN_IF_ERROR(session_.server.Facts().status());
    std::set<std::string> notes;
    if (!config_->server.settings.verifies_tls)
      notes.insert("tls.verify is false, so anyone on the way can pose as ClickHouse");
    std::set<table::Route> routes;
    for (const std::string& topic : topics) {
      if (!config_->tables.For(topic).table.is_per_topic()) continue;
      const Partition partition = {topic};
      ASSIGN_OR_RETURN(table::Route route,
                       table::RouteOf(config_->tables, {.partition = &partition}));
      routes.insert(std::move(route));
    }
    for (const table::Route& route : routes) RETURN_IF_ERROR(CheckTable(route, notes));
    return std::vector(notes.begin(), notes.end());
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) override {
    if (record.is_tombstone() && config_->tables.For(record.topic()).ignores_tombstones())
      return "";
    ASSIGN_OR_RETURN(const table::Route route, table::RouteOf(config_->tables, record));
    auto known = previewed_.find(route);
    if (known == previewed_.end()) {
      ASSIGN_OR_RETURN(Sighting sighting, session_.tables.Look(route));
      known = previewed_.emplace(route, std::move(sighting)).first;
    }
    const Sighting& sighting = known->second;
    ASSIGN_OR_RETURN(const std::string change,
                     session_.tables.ChangeFor(route, sighting, {&record}));
    if (!change.empty()) {
      std::string text = absl::StrCat(change, "\nand then write ");
      AppendJson(record.value, text);
      return text;
    }
    if (sighting.binding == nullptr && record.is_tombstone() && route.config->create) return "";
    if (sighting.binding == nullptr) return TableCache::Missing(route, sighting);
    RowWriter writer(sighting.binding, session_.context, previewed_keys_);
    if (writer.mapper().Ignores(record)) return "";
    Block block;
    RETURN_IF_ERROR(writer.Pick(record));
    RETURN_IF_ERROR(writer.AppendTo(block, record));
    for (const std::string& warning : writer.TakeWarnings()) {
      if (session_.findings->IsNews(warning)) session_.context.log.Warning(warning);
    }
    return writer.mapper().Preview(record);
  }

  void Interrupt() override { session_.server.Interrupt(); }

  std::unique_ptr<planned::Step> Begin(const Batch& batch, bool may_ask) override {
    return std::make_unique<InsertStep>(session_, batch, may_ask);
  }

  absl::StatusOr<std::unique_ptr<planned::Step>> Resume(planned::BatchPlan& plan,
                                                        absl::Span<const size_t> planned,
                                                        planned::Notes notes) override {
    return ResumeInserts(session_, plan, planned, notes);
  }

  absl::Status ShutFences(const std::string& prefix,
                          absl::FunctionRef<bool(std::string_view)> is_chosen) override {
    return session_.aliases.Shut(prefix, is_chosen);
  }

 private:
  absl::Status CheckTable(const table::Route& route, std::set<std::string>& notes) {
    ASSIGN_OR_RETURN(const Sighting sighting, session_.tables.Look(route));
    if (sighting.binding == nullptr) {
      if (!route.config->create) return TableCache::Missing(route, sighting);
      ASSIGN_OR_RETURN(const absl::Span<const Value> databases,
                       session_.server.Select("SELECT 1 FROM system.databases WHERE name = " +
                                              QuoteText(sighting.name.schema)));
      if (databases.empty())
        return Unavailable("database ", sighting.name.schema,
                           " does not exist, or this user may not see it; create it");
      notes.insert(absl::StrCat("table ", sighting.name.shown(), " will be created"));
      return absl::OkStatus();
    }
    const Binding& binding = *sighting.binding;
    const TableInfo& table = binding.table();
    notes.insert_range(SafetyNotes(sighting.reach));
    ASSIGN_OR_RETURN(const std::string objection, session_.aliases.ObjectionTo(table));
    if (!objection.empty()) notes.insert(NoFenceNote(table, objection));
    if (session_.context.is_replica && !session_.context.keeps_history && !table.replaces_rows() &&
        !route.config->on_tombstone)
      notes.insert(absl::StrCat("table ", table.name.shown(), " is a ", table.engine,
                                ", so an update adds a row and a delete is ignored; a replica "
                                "needs a ReplacingMergeTree"));
    for (size_t i = 0; i < binding.columns.size(); ++i) {
      const WireColumn& column = binding.columns[i];
      if (!column.chooses_partition && !column.chooses_expiry) continue;
      notes.insert(absl::StrCat("table ", table.name.shown(),
                                column.chooses_expiry ? " has a TTL on " : " is partitioned by ",
                                table.columns[i].name,
                                ", which is not in its sorting key; a delete must carry it, and an "
                                "update that changes it can leave the old row"));
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<const Config> config_;
  Session session_;
  std::map<table::Route, Sighting> previewed_;
  table::MisleadingKeys previewed_keys_;
};

// Whether the table takes a tombstone is not known here, so the write before one always goes too.
Succession SuccessionOf(const table::TableConfig& config, const Record& earlier,
                        const Record& later) {
  if (later.is_tombstone() && !config.ignores_tombstones()) return Succession::kFollows;
  return table::SuccessionOf(config, earlier, later);
}

SinkConfig Configure(const std::shared_ptr<const Config>& config) {
  SinkConfig sink = planned::StepSinkConfig(
      {"clickhouse", "oncesink_fence_",
       [config, findings = std::make_shared<table::SharedFindings>()](const SinkContext& context,
                                                                      SinkEvents& events) {
         return std::make_unique<ClickHouseStore>(config, context, events, findings->Get());
       }});
  sink.read_back = [config](const SinkContext& context) { return MakeReadBack(config, context); };
  sink.batch = kBatchOfInserts;
  sink.succession = [config](const Record& earlier, const Record& later) {
    return clickhouse_sink::SuccessionOf(config->tables.For(later.topic()), earlier, later);
  };
  const table::TableConfig& base = config->tables.base;
  if (config->tables.by_topic.empty() && base.create && base.key.empty() &&
      CreatesReplacing(base, /*is_replica=*/false))
    sink.problems_unless_replica = {{"order_by", "is required to create a ReplacingMergeTree"}};
  return sink;
}

}  // namespace

SinkType Type() {
  return MakeSinkType<Config>("clickhouse", DeclareConfig, CheckConfig, Configure);
}

}  // namespace oncesink::clickhouse_sink
