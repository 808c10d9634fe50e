#include "connector/cli/step_trace.h"

#include "absl/strings/str_join.h"
#include "base/secrets.h"
#include "base/text.h"
#include "record/transform/transformer.h"

namespace oncesink::cli {
namespace {

std::string RecordAsJson(const Record& record) {
  std::vector<Value> headers;
  headers.reserve(record.headers.size());
  for (const auto& [name, value] : record.headers) {
    if (IsUtf8(name))
      headers.push_back((value ? Value::StringOrBytes(*value) : Value::Null()).Named(name));
  }
  std::vector<Value> parts = {
      Value::String(record.topic()).Named("topic"), record.key.Named("key"),
      (record.is_tombstone() ? record.deleted_row() : record.value).Named("value")};
  if (!headers.empty()) parts.push_back(Value::Object(headers).Named("headers"));
  if (record.is_tombstone()) parts.push_back(Value::Bool(true).Named("tombstone"));
  std::string json;
  AppendJson(Value::Object(parts), json);
  // A field that is declared as JSON keeps its own line breaks.
  std::ranges::replace_if(json, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  return Redact(json);
}

}  // namespace

std::vector<ShownStep> TraceSteps(const ConnectorConfig& config, const Record& record) {
  Record again = record.as_read();
  std::vector<ShownStep> steps = {{"read", RecordAsJson(again)}};
  Arena arena;
  transform::Transformer(config.transform, config.format)
      .Apply(again, arena,
             [&](size_t step, const Record& shaped) {
               steps.push_back({config.transform.NameOf(step), RecordAsJson(shaped)});
             })
      .IgnoreError();
  return steps;
}

std::string StepsAsJson(absl::Span<const ShownStep> steps) {
  const auto append = [](std::string* out, const ShownStep& step) {
    absl::StrAppend(out, R"({"step":")", step.name, R"(","record":)", step.record, "}");
  };
  return absl::StrCat("[", absl::StrJoin(steps, ",", append), "]");
}

}  // namespace oncesink::cli
