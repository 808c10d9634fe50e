// Shows what records would become, and changes nothing.

#include <algorithm>
#include <deque>
#include <fstream>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/secrets.h"
#include "base/text.h"
#include "connector/cli/commands.h"
#include "connector/cli/step_trace.h"
#include "connector/json.h"
#include "connector/repair/clients.h"
#include "connector/source/kafka_reader.h"
#include "connector/source/list_reader.h"
#include "connector/source/log_places.h"
#include "connector/task/intake.h"
#include "connector/task/unread.h"
#include "dedup/window.h"
#include "record/formats/registry.h"

namespace oncesink::cli {
namespace {

constexpr absl::Duration kReadTimeout = absl::Seconds(30);
constexpr size_t kLongestLineShown = 2000;

class Previewer {
 public:
  Previewer(ConnectorConfig config, const PreviewRequest& request)
      : config_(std::move(config)), request_(request) {
    config_.batch.max_records = request.limit;
    if (config_.registry) schemas_ = std::make_unique<Registry>(*config_.registry);
  }

  absl::Status FromFile() {
    if (!request_.topic && config_.topics.empty())
      return BadData("topics_regex names no topic; add --topic");
    lease_.positions = {{{request_.topic ? *request_.topic : config_.topics.front()}}};
    ListReader reader;
    RETURN_IF_ERROR(At(*request_.file, ReadLines(reader)));
    Intake intake(config_, reader, schemas_.get(), clock_);
    ASSIGN_OR_RETURN(const Pending pending, Read(intake));
    if (config_.dedup.enabled()) window_by_slot_ = {&windows_.emplace_back()};
    return Show(pending, *config_.MakeSink(/*only_checking=*/true));
  }

  absl::Status FromTopics() {
    ASSIGN_OR_RETURN(const Clients clients, Clients::For(config_, /*only_checking=*/true));
    ASSIGN_OR_RETURN(const std::vector<Topic> topics, RequireTopics(config_, *clients.cluster));
    ASSIGN_OR_RETURN(const std::optional<LedgerState> state, clients.sink->ledger().Read());
    RETURN_IF_ERROR(FindStart(topics, state, *clients.cluster));
    KafkaReader reader(config_, nullptr);
    Intake intake(config_, reader, schemas_.get(), clock_);
    ASSIGN_OR_RETURN(const Pending pending, Read(intake));
    if (pending.arrivals.empty() && !request_.from)
      Log(config_.name)
          .Info("no record waits to be read; to see earlier ones, add --from earliest");
    if (config_.dedup.enabled()) {
      const bool remembers = state && state->recipe == config_.dedup.recipe();
      RETURN_IF_ERROR(
          FillWindows(topics, pending, state, remembers ? &clients.sink->ledger() : nullptr));
    }
    return Show(pending, *clients.sink);
  }

 private:
  // A record's offset is its line's number.
  absl::Status ReadLines(ListReader& reader) {
    std::ifstream file(*request_.file, std::ios::binary);
    std::vector<Record> records;
    std::string line(kMaxRecordBytes + 2, '\0');
    int64_t number = 1;
    for (; std::ssize(records) < request_.limit && file.getline(line.data(), std::ssize(line));
         ++number) {
      std::string_view value(line.data(), file.gcount() - (file.eof() ? 0 : 1));
      value = absl::StripSuffix(absl::StripPrefix(value, "\xEF\xBB\xBF"), "\r");
      if (number == 1 && (value.starts_with("\xFF\xFE") || value.starts_with("\xFE\xFF")))
        return BadData("is UTF-16; save it as UTF-8");
      if (absl::StripAsciiWhitespace(value).empty()) continue;
      records.push_back({.offset = Offset{number},
                         .timestamp_ms = absl::ToUnixMillis(clock_.Wall()),
                         .key_bytes = request_.key,
                         .value_bytes = lines_.Copy(value)});
      if (std::cmp_greater(lines_.bytes_used(), config_.batch.max_bytes)) break;
    }
    if (!file.is_open() || file.bad())
      return BadData("cannot be read: ", std::generic_category().message(errno));
    if (file.fail() && !file.eof())
      return BadData("line ", number, " is longer than ", kMaxRecordBytes >> 20, " MiB");
    if (records.empty()) return BadData("is empty; write one value a line");
    reader.Assign(std::move(records), {});
    return absl::OkStatus();
  }

  absl::Status FindStart(absl::Span<const Topic> topics, const std::optional<LedgerState>& state,
                         Cluster& cluster) {
    std::vector<Partition> partitions = PartitionsOf(topics);
    std::erase_if(partitions,
                  [&](const Partition& p) { return p.topic != request_.topic.value_or(p.topic); });
    if (partitions.empty())
      return BadData("the connector does not read topic ", Quoted(*request_.topic));
    const LogPlace place =
        request_.from.value_or(state ? LogPlace() : config_.start.value_or(LogPlace()));
    ASSIGN_OR_RETURN(const Offsets starts, request_.from ? LocateInLog(place, partitions, cluster)
                                                         : Locate(place, partitions, cluster));
    for (const auto& [partition, next] : starts) {
      const Ownership* stored = state && !request_.from ? state->Find(partition) : nullptr;
      Position& position = lease_.positions.emplace_back(
          stored != nullptr ? stored->position
                            : Position{partition, TopicIdOf(partition, topics), next});
      position.plan.clear();
    }
    return request_.from ? absl::OkStatus() : CheckAgainstLog(lease_.positions, topics, cluster);
  }

  absl::StatusOr<Pending> Read(Intake& intake) {
    intake.Start(lease_.positions);
    for (const absl::Duration deadline = clock_.Steady() + kReadTimeout;
         !intake.IsFull() && !intake.is_caught_up();) {
      if (intake.Fill()) continue;
      RETURN_IF_ERROR(intake.failure());
      if (!intake.pause().message().empty()) return intake.pause();
      if (clock_.Steady() > deadline) return Unavailable("Kafka did not send the records");
      absl::SleepFor(absl::Milliseconds(5));
    }
    return intake.lane(0).Peek(request_.limit);
  }

  // Only with the IDs at hand, as they were delivered before where the preview starts.
  absl::Status FillWindows(absl::Span<const Topic> topics, const Pending& pending,
                           const std::optional<LedgerState>& state, Ledger* ledger) {
    absl::flat_hash_set<Fingerprint> wanted;
    for (const Arrival& arrival : pending.arrivals) {
      if (arrival.id) wanted.insert(*arrival.id);
    }
    const Assignment all = AllScopes(config_.dedup.sharing(), topics, state);
    std::map<Partition, Window*> window_of;
    for (const Assignment::Scope& scope : all.scopes) {
      Window& window = windows_.emplace_back();
      for (const Partition& partition : scope.partitions) window_of[partition] = &window;
      for (const Partition& partition : scope.unread) window_of[partition] = &window;
    }
    for (const Position& position : lease_.positions)
      window_by_slot_.push_back(window_of.at(position.partition));
    if (ledger == nullptr || wanted.empty()) return absl::OkStatus();

    std::vector<Partition> partitions = all.partitions();
    partitions.append_range(all.unread());
    return ledger->ForEachChunk(partitions, [&](const ChunkRef& chunk, auto deliveries) {
      const Position* start = lease_.Find(chunk.partition);
      std::erase_if(deliveries, [&](const Delivery& delivery) {
        return !wanted.contains(delivery.fingerprint) ||
               (request_.from && start != nullptr && Before(delivery.offset) >= start->next);
      });
      window_of.at(chunk.partition)->Add(deliveries, chunk.committed_ms);
      return absl::OkStatus();
    });
  }

  absl::Status Show(const Pending& pending, Sink& sink) {
    const Batch batch = {
        .lease = lease_, .clock = clock_, .arrivals = pending.arrivals, .windows = window_by_slot_};
    Verdicts verdicts =
        Judge(batch, {.ttl = config_.dedup.ttl,
                      .policy = {{.max_consecutive = std::numeric_limits<int64_t>::max()}},
                      .succession = config_.sink.succession});
    for (size_t i = 0; i < verdicts.size(); ++i) {
      std::string effect;
      if (verdicts.is_write(i)) {
        const absl::StatusOr<std::string> shown =
            sink.Preview(batch.record(i), batch.position_of(i));
        if (!IsBadData(shown.status())) RETURN_IF_ERROR(shown.status());
        effect = shown.value_or("");
        if (!shown.ok()) {
          verdicts.Reject(i, shown.status().message());
        } else if (effect.empty()) {
          verdicts.Ignore(i);
        }
      }
      Print(batch, verdicts, i, Redact(effect));
    }
    return verdicts.halt();
  }

  bool HasReachedSteps(const Arrival& arrival) const {
    const Record& read = arrival.record.as_read();
    return arrival.verdict != Verdict::kRejected && !read.value.is_absent() &&
           config_.filter.Passes(read) &&
           (read.envelope != nullptr || !read.is_tombstone() ||
            config_.format.envelope != EnvelopeKind::kDebezium);
  }

  // As JSON: a list if it has several parts.
  std::string IdOf(const Arrival& arrival) const {
    std::string id;
    for (size_t i = 0; arrival.id && i < config_.dedup.id.size(); ++i) {
      Selector::Scratch scratch;
      if (i > 0) id += ',';
      AppendJson(config_.dedup.id[i].Pick(arrival.record.as_read(), scratch), id);
    }
    return arrival.id && config_.dedup.id.size() > 1 ? absl::StrCat("[", id, "]") : id;
  }

  void Print(const Batch& batch, const Verdicts& verdicts, size_t i,
             const std::string& effect) const {
    constexpr std::array kVerdicts = {"write", "duplicate", "filtered", "rejected", "replaced"};
    const Record& record = batch.record(i);
    const char* verdict = kVerdicts.at(std::to_underlying(verdicts[i]));
    const std::string id = IdOf(batch.arrivals[i]);
    const std::string reason =
        verdicts[i] == Verdict::kRejected ? Presentable(verdicts.reason(i)) : "";
    std::vector<ShownStep> steps;
    if (request_.steps && HasReachedSteps(batch.arrivals[i])) steps = TraceSteps(config_, record);
    if (request_.json) {
      const auto or_null = [](const std::string& text) {
        return text.empty() ? Json() : Json(text);
      };
      std::string line = Dump({{"topic", record.partition->topic},
                               {"partition", record.partition->index},
                               {"offset", record.offset},
                               {"id", or_null(id)},
                               {"verdict", verdict},
                               {"effect", or_null(effect)},
                               {"reason", or_null(reason)}});
      // The steps' numbers stay text, so that they keep every digit.
      if (request_.steps) line.insert(line.size() - 1, R"(,"steps":)" + StepsAsJson(steps));
      absl::PrintF("%s\n", line);
      return;
    }
    absl::PrintF(
        "%s  %s%s%s\n",
        request_.file ? absl::StrCat("line ", record.offset) : Printable(record.place(), 300),
        verdict, id.empty() ? "" : "  ID ", Printable(id, 200));
    for (const ShownStep& step : steps)
      absl::PrintF("    %s: %s\n", step.name, Printable(step.record, kLongestLineShown));
    const std::string& details = effect.empty() ? reason : effect;
    for (const std::string_view line : absl::StrSplit(details, '\n', absl::SkipEmpty()))
      absl::PrintF("    %s\n", Printable(line, kLongestLineShown));
  }

  ConnectorConfig config_;
  const PreviewRequest& request_;
  const SystemClock clock_;
  std::unique_ptr<SchemaSource> schemas_;
  Arena lines_;
  Lease lease_;
  std::deque<Window> windows_;
  std::vector<const Window*> window_by_slot_;
};

}  // namespace

absl::Status Preview(const ConnectorConfig& config, const PreviewRequest& request) {
  Previewer previewer(config, request);
  return request.file ? previewer.FromFile() : previewer.FromTopics();
}

}  // namespace oncesink::cli
