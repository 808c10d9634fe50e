#include "connector/init/init.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/url.h"
#include "config/exposure.h"
#include "connector/audit/sample.h"
#include "connector/init/postgres_draft.h"
#include "connector/source/kafka_cluster.h"

namespace oncesink::init {
namespace {

constexpr size_t kMostCandidatesNamed = 8;

absl::StatusOr<std::string> SinkTypeFor(std::string_view written) {
  ASSIGN_OR_RETURN(const std::string url, config::Resolve(written));
  const std::string scheme = absl::AsciiStrToLower(url.substr(0, url.find("://")));
  if (scheme == "postgres" || scheme == "postgresql" || url.starts_with("jdbc:postgresql:") ||
      (!url.contains("://") && url.contains('=')))
    return "postgres";
  if (scheme == "redis" || scheme == "rediss") return "redis";
  if (scheme == "http" || scheme == "https") return "http";
  if (scheme == "kafka") return "kafka";
  return BadData(
      "--sink: write a URL that begins with postgresql://, redis://, https:// or kafka://");
}

class Initializer {
 public:
  Initializer(const Request& request, absl::Span<const SinkType> sinks)
      : request_(request), sinks_(sinks) {}

  absl::StatusOr<Result> Run() {
    RETURN_IF_ERROR(At("--topic", config::CheckName(request_.topic)));
    RETURN_IF_ERROR(BeginFile());
    RETURN_IF_ERROR(Sample());
    const bool is_replica = 2 * facts_.change_events > facts_.records;
    if (is_replica || 2 * facts_.cloud_events > facts_.records) {
      file_.connector["envelope"] = is_replica ? "debezium" : "cloudevents";
      RETURN_IF_ERROR(Sample());
    } else {
      candidates_ = facts_.IdCandidates(request_.topic);
    }
    ASSIGN_OR_RETURN(const bool is_keyed_by_id, FillSink());
    FillDedup(is_keyed_by_id);
    RETURN_IF_ERROR(TryOut());
    notes_.erase(std::ranges::unique(notes_).begin(), notes_.end());
    return Result{file_.Text(), std::move(notes_)};
  }

 private:
  // It is said on the terminal too, since a file may be run unread.
  void Warn(const std::string& key, const std::string& text) {
    notes_.push_back(text);
    file_.Comment(key, "Note: " + text);
  }

  // Returns a reference to a variable that holds the secret.
  std::string Refer(const std::string& stem, const std::string& secret, std::string_view what) {
    const int count = ++variables_[stem];
    const std::string name = count == 1 ? stem : absl::StrCat(stem, "_", count);
    setenv(name.c_str(), secret.c_str(), 1);
    notes_.push_back(
        absl::StrCat("before you run the file, set the variable ", name, " to ", what));
    return absl::StrCat("${env:", name, "}");
  }

  // Sets object["url"], with references in place of its secrets.
  void SetUrl(const std::string& url, const config::Exposure& object_exposure,
              const std::string& stem, Json& object) {
    const bool has_password_key =
        object_exposure.Member("password").is_declared() && stem == "SINK";
    std::string written;
    std::string password;
    size_t copied = 0;
    for (const config::HiddenPart& part : object_exposure.Member("url").HiddenIn(url)) {
      if (part.visibility != config::Visibility::kSecret) {
        notes_.emplace_back(
            "the file has the URL as you gave it; if a part is secret, write "
            "${env:NAME} in its place");
        continue;
      }
      const size_t start = part.text.data() - url.data();
      written += url.substr(copied, start - copied);
      copied = start + part.text.size();
      // Outside the URL, a password needs no percent signs.
      if (has_password_key && written.ends_with(':') && url[copied] == '@') {
        written.pop_back();
        password = Refer(stem + "_PASSWORD", PercentDecoded(part.text), "the password");
      } else {
        written +=
            Refer(stem + "_PASSWORD", std::string(part.text), "the secret, as the URL spells it");
      }
    }
    object["url"] = absl::StrReplaceAll(written + url.substr(copied), {{"://@", "://"}});
    if (!password.empty()) object["password"] = password;
  }

  absl::Status BeginFile() {
    file_.kafka["bootstrap.servers"] = request_.brokers;
    const config::Exposure properties = kafka::PropertiesType().shape.exposure;
    for (const std::string& property : request_.kafka) {
      if (!property.contains('=')) return BadData("--kafka: write KEY=VALUE");
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(property, absl::MaxSplits('=', 1));
      const auto& [key, value] = parts;
      const bool is_secret = properties.Member(key).visibility != config::Visibility::kPlain &&
                             !config::IsReference(value);
      file_.kafka[key] = is_secret ? Refer("KAFKA_PASSWORD", value, key) : value;
    }
    file_.connector = {{"name", request_.topic}, {"topics", {request_.topic}}};
    if (!request_.registry.empty())
      SetUrl(request_.registry, RegistryConfigType().shape.exposure, "REGISTRY",
             file_.connector["schema_registry"]);
    const std::string url(absl::StripAsciiWhitespace(request_.sink));
    ASSIGN_OR_RETURN(type_, SinkTypeFor(url));
    if (!request_.table.empty() && type_ != "postgres")
      return BadData("--table is only for Postgres");
    Json sink = {{"type", type_}};
    if (type_ == "kafka") {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(url.substr(url.find("://") + 3), absl::MaxSplits('/', 1));
      if (parts.second.empty() || parts.first.contains('@'))
        return BadData(
            "--sink: write kafka://BROKERS/TOPIC, or kafka:///TOPIC for the same cluster");
      sink.update({{"topic", parts.second}, {"create", true}});
      if (!parts.first.empty() && parts.first != request_.brokers)
        sink["kafka"] = {{"bootstrap.servers", parts.first}};
    } else {
      SetUrl(url, std::ranges::find(sinks_, type_, &SinkType::name)->config.shape.exposure, "SINK",
             sink);
    }
    file_.connector["sink"] = std::move(sink);
    return absl::OkStatus();
  }

  absl::StatusOr<ConnectorConfig> Parse(const DraftFile& file) const {
    config::Problems problems;
    std::optional<WorkerConfig> worker = ParseWorkerConfig(file.Text(), sinks_, problems);
    if (!worker) return BadData(absl::StrJoin(problems, "; "));
    return std::move(worker->connectors.front());
  }

  // The sink's keys are not known yet, so one that needs none stands in.
  absl::Status Sample() {
    DraftFile source = file_;
    source.connector["sink"] = {{"type", "kafka"}, {"topic", "oncesink-init"}};
    ASSIGN_OR_RETURN(const ConnectorConfig config, Parse(source));
    if (cluster_ == nullptr) {
      ASSIGN_OR_RETURN(cluster_, KafkaCluster::Create(config.kafka, Log()));
    }
    facts_ = {};
    RETURN_IF_ERROR(audit::SampleTopics(config, *cluster_,
                                        [&](const Arrival& arrival) { facts_.Observe(arrival); }));
    if (facts_.records > 0) return absl::OkStatus();
    if (facts_.first_problem.empty())
      return NeedsOperator("topic ", request_.topic,
                           " has no records to learn from; send one first");
    return NeedsOperator("no recent record can be read as JSON",
                         request_.registry.empty() ? "; for Avro or Protobuf, add --registry URL"
                                                   : " or by the registry",
                         ". One is ", facts_.first_problem);
  }

  std::vector<std::string> TableNames() const {
    if (!request_.table.empty()) return {request_.table};
    const auto plain = [](std::string_view name) {
      std::string snake;
      AppendSnakeCase(absl::StrReplaceAll(name, {{".", "_"}}), snake);
      return snake;
    };
    const std::string& topic = request_.topic;
    std::vector<std::string> names = {plain(topic), postgres::QuoteName(topic),
                                      plain(topic.substr(topic.rfind('.') + 1))};
    // Debezium's topics end in the name of their table.
    if (file_.connector.value("envelope", "") == "debezium") std::swap(names.front(), names.back());
    std::erase(names, "");
    return names;
  }

  // Returns whether the sink has one row or key for each value of the best ID.
  absl::StatusOr<bool> FillSink() {
    const FieldFacts* id = candidates_.empty() ? nullptr : candidates_[0];
    Json& sink = file_.connector["sink"];
    if (type_ == "redis") {
      const bool has_keys = facts_.with_key == facts_.records;
      sink["command"] = has_keys || id != nullptr ? "set" : "rpush";
      sink["key"] = has_keys        ? request_.topic + ":{{key}}"
                    : id != nullptr ? absl::StrCat(request_.topic, ":{{", id->selector, "}}")
                                    : request_.topic;
      return has_keys || id != nullptr;
    }
    if (type_ != "postgres") return false;
    postgres::Settings server = {{sink["url"]}};
    if (sink.contains("password")) server.password = config::Deferred{sink["password"]};
    RETURN_IF_ERROR(At("--sink", postgres::ToLibpqUrl(server.url.Get().value_or("")).status()));
    ASSIGN_OR_RETURN(postgres_, PostgresDraft::Find(server, TableNames()));
    const bool is_keyed_by_id = postgres_->Fill(facts_, id, file_);
    // Otherwise a tombstone would delete no row, or the wrong one, and count as written.
    if (const FieldFacts* key = postgres_->key_field();
        key != nullptr && !file_.connector.contains("envelope") && facts_.HasOtherKeysThan(*key)) {
      file_.connector["sink"]["on_tombstone"] = "ignore";
      Warn("sink", absl::StrCat("tombstones delete nothing, since the records' Kafka keys are not ",
                                key->selector, ", which is the table's key"));
    }
    return is_keyed_by_id;
  }

  void FillDedup(bool is_keyed_by_id) {
    const auto comment = [&](const auto&... parts) {
      file_.Comment("dedup", absl::StrCat(parts...));
    };
    const auto choose = [&](std::string_view id) {
      file_.connector["dedup"] = {{"id", id}, {"ttl", "24h"}};
      comment("A record is dropped if one with its ID was delivered within the ttl.");
    };
    if (file_.connector.contains("envelope")) return choose("auto");
    if (candidates_.empty()) {
      notes_.emplace_back("no field looks like a message's ID, so the file drops no duplicates");
      return comment(
          "No field looks like a message's ID, so a record that is sent twice is delivered twice. "
          "If there is one, set dedup.id and dedup.ttl.");
    }
    const FieldFacts* best = candidates_[0];
    if (IsNamedForMessage(*best)) {
      choose(best->selector);
    } else if (!is_keyed_by_id) {
      choose(best->selector);
      Warn("dedup", absl::StrCat("make sure that no two different messages share ", best->selector,
                                 ", since the later would be dropped"));
    } else {
      comment("There is no dedup, since a later record with the same ", best->selector,
              " may be a change. A copy only writes the same again.");
      comment(R"(If that field identifies a message, add "dedup": {"id": )", Dump(best->selector),
              R"(, "ttl": "24h"}.)");
    }
    std::vector<std::string_view> others;
    for (size_t i = 1; i < std::min(candidates_.size(), kMostCandidatesNamed + 1); ++i)
      others.emplace_back(candidates_[i]->selector);
    comment("Other candidates for dedup.id, in ", facts_.records,
            " recent records: ", others.empty() ? "none" : absl::StrJoin(others, ", "));
  }

  // Runs the sample through the finished file, as `check` and `preview` would.
  absl::Status TryOut() {
    ASSIGN_OR_RETURN(const ConnectorConfig config, Parse(file_));
    const auto sample = [&](absl::FunctionRef<void(const Arrival&)> visit) {
      return audit::SampleTopics(config, *cluster_, visit);
    };
    const auto is_write = [](const Arrival& arrival) {
      return arrival.verdict == Verdict::kWrite && arrival.reason.empty();
    };
    const std::unique_ptr<Sink> sink = config.MakeSink(/*only_checking=*/true);
    const absl::Status check = sink->Check(config.topics).status();
    if (!check.ok())
      notes_.push_back(absl::StrCat("the file cannot run yet: ", config.Explain(check)));
    if (postgres_ && postgres_->must_create()) {
      return postgres_->CommentOnNewTable(
          [&](absl::FunctionRef<void(const Record&)> observe) {
            return sample([&](const Arrival& arrival) {
              if (is_write(arrival)) observe(arrival.record);
            });
          },
          file_);
    }
    if (!check.ok()) return absl::OkStatus();
    int64_t records = 0;
    int64_t rejects = 0;
    std::string first;
    RETURN_IF_ERROR(sample([&](const Arrival& arrival) {
      const Record& record = arrival.record;
      const absl::Status status = is_write(arrival)
                                      ? sink->Preview(record, {*record.partition}).status()
                                      : absl::OkStatus();
      const std::string_view reason = IsBadData(status) ? status.message() : arrival.reason;
      ++records;
      if (!reason.empty() && rejects++ == 0) first = absl::StrCat(record.place(), ": ", reason);
    }));
    if (rejects > 0)
      Warn("sink", absl::StrCat(rejects, " of ", records,
                                " recent records would be dead letters. One is ", first));
    return absl::OkStatus();
  }

  const Request& request_;
  const absl::Span<const SinkType> sinks_;
  DraftFile file_;
  std::vector<std::string> notes_;
  std::map<std::string, int> variables_;
  std::string type_;
  std::unique_ptr<KafkaCluster> cluster_;
  TopicFacts facts_;
  std::vector<const FieldFacts*> candidates_;
  std::optional<PostgresDraft> postgres_;
};

}  // namespace

absl::StatusOr<Result> WriteWorkerFile(const Request& request, absl::Span<const SinkType> sinks) {
  return Initializer(request, sinks).Run();
}

}  // namespace oncesink::init
