// fuzz --parser=NAME [libFuzzer's arguments]
//
// Beyond not crashing, what a parser accepts must come out of its writer in a form that it accepts
// again. Where a parser takes two texts, a NUL parts them.

#include <algorithm>
#include <map>

#include "absl/log/check.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/civil.h"
#include "config/flat.h"
#include "connector/api/submission.h"
#include "connector/cli/sinks.h"
#include "connector/config.h"
#include "connector/import/import.h"
#include "idempotency/ledger/rows.h"
#include "idempotency/message_id.h"
#include "re2/re2.h"
#include "record/formats/avro.h"
#include "record/formats/protobuf.h"
#include "record/json_template.h"
#include "record/transform/transformer.h"
#include "sinks/clickhouse/cells.h"
#include "sinks/planned/plan.h"
#include "sinks/postgres/codec.h"
#include "tests/fuzz/lakehouse.h"

namespace oncesink {
namespace {

using Halves = std::pair<std::string_view, std::string_view>;

Halves Halve(std::string_view input) { return absl::StrSplit(input, absl::MaxSplits('\0', 1)); }

// A record and all that it points into.
struct Sample {
  Sample(std::string_view key, std::string_view value, const DecoderConfig& config = {})
      : record{.partition = &partition,
               .timestamp_ms = 1,
               .key_bytes = arena.Copy(key),
               .value_bytes = arena.Copy(value)},
        decoded(Decoder(config).Decode(record, arena)) {}

  Partition partition = {"shop.public.orders", 3};
  Arena arena;
  Record record;
  absl::StatusOr<bool> decoded;
};

void CheckIsJson(std::string_view text) {
  Arena arena;
  const absl::Status status = JsonParser().Parse(arena.Copy(text), arena).status();
  // Parts that each keep to the limits may pass them together.
  CHECK(status.ok() || status.message().contains("more than")) << status << ": " << text;
}

void CheckWritesJson(const Value& value) {
  if (value.is_absent()) return;
  std::string json;
  AppendJson(value, json);
  CheckIsJson(json);
}

void Config(std::string_view input) {
  static const std::vector<SinkType> sinks = cli::BuiltInSinks();
  if (absl::StatusOr<ConnectConfig> keys = ParseConnectConfig(input); keys.ok()) {
    const absl::StatusOr<Imported> imported = ImportSink(*std::move(keys));
    if (imported.ok()) CHECK_OK(config::ParseJson(imported->worker_file).status());
  }
  const absl::StatusOr<config::Node> node = config::ParseJson(input);
  if (!node.ok()) return;
  const std::string json = config::ToJson(*node);
  CHECK_EQ(config::ToJson(config::ParseJson(json).value()), json);
  const config::Exposure exposure = api::ConnectorExposure(*node, sinks);
  config::Show(*node, exposure);
  config::Restore(*node, *node, exposure).IgnoreError();

  config::Problems problems;
  CHECK_EQ(ParseSentConnector(*node, {}, sinks, problems).has_value(), problems.empty());
  // A worker's own file may name any file of this machine.
  if (json.contains("file") || json.contains("tls") || json.contains("location")) return;
  problems.clear();
  CHECK_EQ(ParseWorkerConfig(input, sinks, problems).has_value(), problems.empty());
}

void Selectors(std::string_view input) {
  const auto [text, value] = Halve(input);
  const absl::StatusOr<Selector> selector = Selector::Parse(text);
  if (!selector.ok()) return;
  CHECK_EQ(Selector::Parse(selector->text()).value().text(), selector->text());
  const Sample sample(value, value);
  Selector::Scratch scratch;
  CheckWritesJson(selector->Pick(sample.record, scratch));
  std::ignore = MessageId({*selector}).Of(sample.record);
}

void Templates(std::string_view input) {
  const auto [text, value] = Halve(input);
  const absl::StatusOr<Template> plain = Template::Parse(text);
  if (!plain.ok()) return;
  const Sample sample(value, value);
  std::string out;
  plain->Render(sample.record, out).IgnoreError();
  out.clear();
  const absl::StatusOr<Template> json = AsJson(*plain);
  if (json.ok() && json->Render(sample.record, out).ok()) CheckIsJson(out);
}

// The steps, and a record to take through them.
void Transforms(std::string_view input) {
  const auto [text, value] = Halve(input);
  const absl::StatusOr<config::Node> node = config::ParseJson(text);
  if (!node.ok()) return;
  config::Problems problems;
  const config::Allowance nothing;
  const auto steps = transform::Config::Type().parse({*node, "", problems, &nothing});
  CHECK_EQ(steps.has_value(), problems.empty());
  if (!steps) return;
  for (const EnvelopeKind kind : {EnvelopeKind::kNone, EnvelopeKind::kDebezium}) {
    const DecoderConfig format = {.envelope = kind, .debezium = {.unavailable_value = "__marker"}};
    Sample sample(value, value, format);
    transform::Transformer transformer(*steps, format);
    transformer.TopicsAtSink({sample.partition.topic});
    if (!sample.decoded.value_or(false)) continue;
    const absl::Status status = transformer.Apply(sample.record, sample.arena).status();
    CHECK(status.ok() || IsBadData(status)) << status;
    CheckWritesJson(sample.record.key);
    CheckWritesJson(sample.record.value);
    CheckWritesJson(sample.record.deleted_row());
  }
}

// With the rest of what a ledger stores as bytes.
void Chunks(std::string_view input) {
  if (const auto deliveries = Unpack({.packed = std::string(input)}); deliveries.ok())
    CHECK(Unpack({.packed = Pack(*deliveries)}).value() == *deliveries);
  if (const auto letter = UnpackLetter(input); letter.ok())
    CHECK(UnpackLetter(PackLetter(*letter)).value() == *letter);
  if (const auto plan = planned::UnpackPlan({.plan = std::string(input)}); plan.ok())
    CHECK(planned::UnpackPlan({.plan = planned::PackPlan(*plan)}).value() == *plan);
  if (const auto replays = UnpackReplays(input))
    CHECK(UnpackReplays(PackReplays(*replays)) == replays);
  if (const auto headers = UnpackHeaders(input); headers.ok())
    CHECK_EQ(UnpackHeaders(PackHeaders(*headers)).value().size(), headers->size());

  const auto [key, value] = Halve(input);
  if (const auto chunk = ledger_rows::ParseChunkKey(key); chunk.ok())
    CHECK(ledger_rows::ParseChunkKey(ledger_rows::ChunkKey(*chunk)).value() == *chunk);
  ledger_rows::State state;
  if (state.Apply(key, value).ok()) state.Ledger().IgnoreError();
}

// With Protobuf, whose frames and values are ours to read.
void Avro(std::string_view input) {
  const auto [text, data] = Halve(input);
  const SchemaText written = {.text = std::string(text)};
  const auto schema =
      text.starts_with("syntax") ? CompileProtobuf({written}) : CompileAvro({written});
  if (!schema.ok()) return;
  Arena arena;
  JsonParser json;
  ValueMaker make(arena, json);
  const absl::StatusOr<Value> value = (*schema)->Decode(arena.Copy(data), std::nullopt, make);
  if (value.ok()) CheckWritesJson(*value);
}

void Envelopes(std::string_view input) {
  const auto [value, key] = Halve(input);
  for (const EnvelopeKind kind :
       {EnvelopeKind::kNone, EnvelopeKind::kDebezium, EnvelopeKind::kCloudEvents}) {
    const Sample sample(
        key, value,
        {.envelope = kind,
         .debezium = {.unavailable_value = "__debezium_unavailable_value"},
         .json_fields = {*Selector::Parse("value.payload"), *Selector::Parse("key[0]")}});
    if (!sample.decoded.ok()) continue;
    CheckWritesJson(sample.record.key);
    CheckWritesJson(sample.record.value);
    std::ignore = MessageId({Selector::Identity()}).Of(sample.record);
  }
}

// With the numbers and the literals that hold times, as Postgres's columns take them.
void Timestamps(std::string_view input) {
  ParseMoment(input).IgnoreError();
  LogPlace::Parse(input).IgnoreError();
  const Sample sample("", input);
  const Value value = sample.decoded.ok() ? sample.record.value : Value::StringOrBytes(input);
  if (value.is_nullish()) return;
  namespace oid = postgres::oid;
  using postgres_sink::SqlType;
  const SqlType money = {.oid = oid::kMoney, .category = 'N'};
  const SqlType range = {.kind = SqlType::Kind::kRange, .parts = {{.oid = oid::kTimestampTz}}};
  std::vector<SqlType> columns = {money,
                                  range,
                                  {.kind = SqlType::Kind::kMultirange, .parts = {range}},
                                  {.kind = SqlType::Kind::kComposite, .parts = {{}, money, range}},
                                  {.kind = SqlType::Kind::kHstore}};
  for (const Oid type :
       {oid::kDate, oid::kTime, oid::kTimeTz, oid::kTimestamp, oid::kTimestampTz, oid::kInterval,
        oid::kNumeric, oid::kInt8, oid::kFloat4, oid::kUuid, oid::kBytea})
    columns.push_back({.oid = type});
  for (const SqlType& column : columns) {
    // The length chooses the options, so that the input stays plain text.
    const postgres_sink::Encoding encoding = {
        .binary = input.size() % 2 == 0 && HasBinaryForm(column),
        .rules = {.unit = static_cast<TimeUnit>(input.size() / 2 % 6),
                  .zone = absl::FixedTimeZone(3600),
                  .round = input.size() % 5 != 0,
                  .is_from_debezium = true}};
    std::string out;
    const absl::Status status = Encode(value, column, encoding, out);
    CHECK(status.ok() || IsBadData(status)) << status;
  }
}

// The input is a type, a line break, and a value's JSON.
void ClickHouseCells(std::string_view input) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(input, absl::MaxSplits('\n', 1));
  const auto type = clickhouse_sink::DataType::Parse(parts.first);
  Arena arena;
  const absl::StatusOr<Value> value = JsonParser().Parse(arena.Copy(parts.second), arena);
  // Only the server names types, and it allows no wider string.
  if (!value.ok() || RE2::PartialMatch(parts.first, R"(FixedString\([^)]{5})")) return;
  std::vector<std::string> streams(type.streams);
  const absl::Status status = AppendCell(
      type, *value, {.unit = TimeUnit::kMillis, .round = input.size() % 2 == 0}, streams.data());
  CHECK(status.ok() || IsBadData(status)) << status;
}

void (*parser)(std::string_view) = nullptr;

}  // namespace
}  // namespace oncesink

// NOLINTNEXTLINE(bugprone-exception-escape)
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace oncesink;
  const std::map<std::string_view, void (*)(std::string_view)> parsers = {
      {"config", Config},
      {"selectors", Selectors},
      {"templates", Templates},
      {"chunks", Chunks},
      {"clickhouse", ClickHouseCells},
      {"avro", Avro},
      {"envelopes", Envelopes},
      {"timestamps", Timestamps},
      {"transforms", Transforms},
      {"iceberg", FuzzIceberg},
      {"delta", FuzzDelta}};
  for (std::string_view argument : absl::MakeSpan(*argv, *argc)) {
    if (absl::ConsumePrefix(&argument, "--parser=")) parser = parsers.at(argument);
  }
  CHECK(parser != nullptr) << "usage: fuzz --parser=NAME";
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  oncesink::parser({reinterpret_cast<const char*>(data), size});
  return 0;
}
