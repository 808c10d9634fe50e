#include "connector/api/metrics.h"

#include <algorithm>
#include <limits>

#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"

namespace oncesink::api {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

class Families {
 public:
  template <typename Number>
  void Counter(std::string_view name, std::string_view help, Labels labels, Number value) {
    Add(name, help, MetricType::Counter, std::move(labels)).counter.value =
        static_cast<double>(value);
  }
  template <typename Number>
  void Gauge(std::string_view name, std::string_view help, Labels labels, Number value) {
    Add(name, help, MetricType::Gauge, std::move(labels)).gauge.value = static_cast<double>(value);
  }

  ClientMetric& Add(std::string_view name, std::string_view help, MetricType type, Labels labels) {
    const std::string full_name = absl::StrCat("oncesink_", name);
    auto family = std::ranges::find(families_, full_name, &prometheus::MetricFamily::name);
    if (family == families_.end())
      family = families_.insert(family, {full_name, std::string(help), type});
    return family->metric.emplace_back(std::move(labels));
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

Labels With(Labels labels, std::string name, std::string_view value) {
  labels.push_back({std::move(name), std::string(value)});
  return labels;
}

void AddOutcomes(Families& out, std::string_view name, std::string_view help, const Labels& labels,
                 const Counts& counts) {
  for (const auto& [outcome, count] : {std::pair{"written", counts.written},
                                       {"duplicate", counts.duplicates},
                                       {"filtered", counts.filtered},
                                       {"rejected", counts.rejected}})
    out.Counter(name, help, With(labels, "outcome", outcome), count);
}

void AddCommits(Families& out, const Labels& labels, const TaskCounters& counters) {
  ClientMetric::Histogram& histogram =
      out.Add("commit_duration_seconds", "How long the commits that moved a position took.",
              MetricType::Histogram, labels)
          .histogram;
  histogram.sample_sum = absl::ToDoubleSeconds(counters.commit_time);
  for (size_t i = 0; i < counters.commits.size(); ++i) {
    histogram.sample_count += counters.commits[i];
    histogram.bucket.push_back(
        {histogram.sample_count, i < TaskCounters::kBounds.size()
                                     ? TaskCounters::kBounds[i]
                                     : std::numeric_limits<double>::infinity()});
  }
  if (counters.last_commit == absl::InfinitePast()) return;
  out.Gauge("last_commit_timestamp_seconds", "When the last of those commits ended.", labels,
            absl::ToDoubleSeconds(counters.last_commit - absl::UnixEpoch()));
}

void AddConnector(Families& out, const Labels& labels, const ConnectorReport& report) {
  const TaskCounters& counters = report.counters;
  for (const std::string_view state : kRunStateNames)
    out.Gauge("connector_state", "1 for the state that the connector has on this worker.",
              With(labels, "state", state), state == NameOf(report.state));
  AddOutcomes(out, "records_total", "Records that this worker has read and committed.", labels,
              counters.records);
  out.Counter("dead_letters_total", "Dead letters that this worker has made.", labels,
              counters.records.rejected);
  AddOutcomes(out, "replayed_letters_total", "Dead letters that this worker has replayed.", labels,
              counters.replayed);
  out.Counter("dead_letters_expired_total", "Dead letters that errors.retention has purged here.",
              labels, counters.expired_letters);
  if (report.waiting_letters) {
    out.Gauge("dead_letters_waiting", "Dead letters in the connector's ledger.", labels,
              *report.waiting_letters);
  }
  if (report.lag) {
    out.Gauge("lag_records",
              "Offsets between the positions and the ends of this worker's partitions.", labels,
              report.lag->records);
    out.Gauge("lag_seconds", "The age of the next record to commit.", labels,
              absl::ToDoubleSeconds(report.lag->time));
  }
  AddCommits(out, labels, counters);
  out.Counter("retries_total", "Attempts that an outage has cut short.", labels, counters.retries);
  out.Counter("fences_total", "Times that another owner or a repair has fenced this worker.",
              labels, counters.fences);
  for (const auto& [event, count] : report.sink_events)
    out.Counter("sink_events_total", "What this worker's sink has met, by the sink's own names.",
                With(labels, "event", event), count);
  out.Gauge("window_ids", "Message IDs that are remembered.", labels, report.window.ids);
  out.Gauge("window_bytes", "The memory that they take.", labels, report.window.bytes);
  out.Gauge("window_disk_bytes", "The disk that they take.", labels, report.window.disk_bytes);
  out.Gauge("window_disk_runs", "The most sorted runs that a lookup on disk asks.", labels,
            report.window.disk_runs);
  const int64_t chunks = report.window.chunks_loaded + report.window.chunks_to_load;
  out.Gauge("window_load_ratio", "How much has been loaded of what the last claim lacked.", labels,
            chunks == 0
                ? 1
                : static_cast<double>(report.window.chunks_loaded) / static_cast<double>(chunks));
}

}  // namespace

std::string RenderMetrics(const WorkerReport& report, std::string_view version) {
  Families out;
  out.Gauge("build_info", "Always 1.", With({}, "version", version), 1);
  for (const auto& [name, connector] : report.connectors)
    AddConnector(out, With({}, "connector", name), connector);
  return out.Text();
}

}  // namespace oncesink::api
