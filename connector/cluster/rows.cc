#include "connector/cluster/rows.h"

#include <algorithm>

#include "absl/functional/overload.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "connector/json.h"

namespace oncesink::cluster {
namespace {

constexpr int kFormat = 1;
constexpr int kDeepest = 8;
// So that one record holds the report of a worker whose every connector has failed.
constexpr size_t kErrorBytesPerReport = 200'000;
constexpr std::array<std::string_view, 3> kTargets = {"running", "paused", "stopped"};

template <typename Enum>
Enum ValueNamed(absl::Span<const std::string_view> names, const Json& name, Enum otherwise) {
  const auto* found = std::ranges::find(names, name.get<std::string>());
  return found != names.end() ? static_cast<Enum>(found - names.begin()) : otherwise;
}

PackedRow Record(std::string_view kind, std::string_view name, Json fields) {
  PackedRow row = {absl::StrCat(kind, " ", name)};
  if (fields.is_null()) return row;
  fields["format"] = kFormat;
  row.value = Dump(fields);
  return row;
}

Json ToJson(const TargetRow& row) {
  if (row.target == Target::kRunning && !row.deleted) return {};
  Json json = {{"state", kTargets.at(std::to_underlying(row.target))}};
  if (row.deleted) {
    json["deleted_config"] = row.deleted->json;
    json["deleted_ms"] = absl::ToUnixMillis(row.deleted->deleted_at);
  }
  return json;
}

TargetRow TargetFrom(const std::string& name, const Json& json) {
  // A state that is not known here is no order to run.
  TargetRow row = {name, ValueNamed(kTargets, json.at("state"), Target::kPaused)};
  if (json.contains("deleted_config"))
    row.deleted = {json.at("deleted_config"), absl::FromUnixMillis(json.at("deleted_ms"))};
  return row;
}

Json ToJson(const WorkerReport& report, absl::Time written_at, bool wants_turn) {
  Json connectors = Json::object();
  for (const auto& [name, c] : report.connectors) {
    connectors[name] = {
        {"state", NameOf(c.state)},
        {"tasks", c.tasks},
        {"last_error", c.last_error.substr(0, kErrorBytesPerReport / report.connectors.size())},
        {"last_error_ms", absl::ToUnixMillis(c.last_error_at)},
        {"last_error_until_ms", absl::ToUnixMillis(c.last_error_until)},
        {"read_rate", c.read_rate},
        {"duplicate_rate", c.duplicate_rate},
        {"lag", c.lag ? Json{c.lag->records, absl::ToInt64Milliseconds(c.lag->time)} : Json()}};
  }
  return {{"name", report.name},
          {"written_ms", absl::ToUnixMillis(written_at)},
          {"wants_turn", wants_turn},
          {"connectors", connectors}};
}

WorkerReport ReportFrom(const Json& json) {
  WorkerReport report = {json.at("name")};
  for (const auto& [name, c] : json.at("connectors").items()) {
    const Json& lag = c.at("lag");
    report.connectors[name] = {
        .state = ValueNamed(kRunStateNames, c.at("state"), RunState::kStarting),
        .tasks = std::clamp<int64_t>(c.at("tasks").get<int64_t>(), 1, 1000),
        .last_error = c.at("last_error"),
        .last_error_at = absl::FromUnixMillis(c.at("last_error_ms")),
        .last_error_until =
            absl::FromUnixMillis(c.value("last_error_until_ms", c.at("last_error_ms"))),
        .read_rate = c.at("read_rate"),
        .duplicate_rate = c.at("duplicate_rate"),
        .lag = lag.is_null()
                   ? std::nullopt
                   : std::optional(Lag{lag.at(0), absl::Milliseconds(lag.at(1).get<int64_t>())})};
  }
  return report;
}

absl::StatusOr<Row> RowFrom(std::string_view kind, const std::string& name, const Json& json) {
  const bool erased = json.is_null();
  if (kind == "config") {
    if (erased) return ConfigRow{name};
    return ConfigRow{name, json.at("config").get<std::string>(), json.value("revision", "")};
  }
  if (kind == "state") return erased ? TargetRow{name} : TargetFrom(name, json);
  if (kind == "worker") {
    if (erased) return WorkerRow{name};
    return WorkerRow{name, ReportFrom(json), absl::FromUnixMillis(json.at("written_ms")),
                     json.value("wants_turn", false)};
  }
  if (kind == "restart") return RestartRow{name, json.at("only_failed"), json.at("only_worker")};
  if (kind == "log")
    return LogLevelRow{ValueNamed(kLogLevelNames, json.at("level"), LogLevel::kInfo)};
  return BadData("its kind is not known");
}

}  // namespace

PackedRow Pack(const Row& row) {
  return std::visit(
      absl::Overload{
          [](const ConfigRow& r) {
            return Record("config", r.connector,
                          r.json ? Json{{"config", *r.json}, {"revision", r.revision}} : Json());
          },
          [](const TargetRow& r) { return Record("state", r.connector, ToJson(r)); },
          [](const WorkerRow& r) {
            return Record("worker", r.id,
                          r.report ? ToJson(*r.report, r.written_at, r.wants_turn) : Json());
          },
          [](const RestartRow& r) {
            return Record("restart", r.connector,
                          {{"only_failed", r.only_failed}, {"only_worker", r.only_worker}});
          },
          [](const LogLevelRow& r) {
            return Record("log", "root",
                          {{"level", kLogLevelNames.at(std::to_underlying(r.level))}});
          }},
      row);
}

absl::StatusOr<Row> Unpack(std::string_view key, std::optional<std::string_view> value) try {
  const std::pair<std::string_view, std::string> words =
      absl::StrSplit(key, absl::MaxSplits(' ', 1));
  const Json json =
      Json::parse(value.value_or("null"), [](int depth, auto, auto&) { return depth <= kDeepest; });
  if (value && json.at("format").get<int64_t>() > kFormat) {
    return NeedsOperator("the row ", Quoted(key), " has format ", json.at("format").get<int64_t>(),
                         ", and this oncesink knows formats up to ", kFormat, "; upgrade it");
  }
  return RowFrom(words.first, words.second, json);
} catch (const Json::exception&) {
  // Its text may quote a password.
  return BadData("it is not one of oncesink's");
}

}  // namespace oncesink::cluster
