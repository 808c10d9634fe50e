#include "sinks/clickhouse/server.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "re2/re2.h"
#include "record/decimal.h"

namespace oncesink::clickhouse_sink {
namespace {

constexpr size_t kLargestResult = 32 << 20;
constexpr std::string_view kTokenSetting = "insert_deduplication_token";

// A profile may set these otherwise, and then a token would not cover the insert, or a value would
// change. Each is sent if the server knows it.
constexpr std::array<std::pair<std::string_view, std::string_view>, 17> kInsertSettings = {{
    {"async_insert", "0"},
    {"insert_deduplicate", "1"},
    {"deduplicate_insert", "enable"},
    {"deduplicate_blocks_in_dependent_materialized_views", "1"},
    {"update_insert_deduplication_token_in_dependent_materialized_views", "1"},
    {"materialized_views_ignore_errors", "0"},
    // Tokens are numbered by block, so an insert must stay one.
    {"max_insert_block_size", "1000000000"},
    {"max_insert_block_size_bytes", "0"},
    {"min_insert_block_size_rows", "1000000000"},
    {"min_insert_block_size_bytes", "0"},
    {"use_strict_insert_block_limits", "0"},
    {"input_format_null_as_default", "1"},
    {"input_format_defaults_for_omitted_fields", "1"},
    // With these two, an ALTER that comes just before an insert makes that fail.
    {"input_format_native_allow_types_conversion", "0"},
    {"input_format_skip_unknown_fields", "0"},
    // A string inside a JSON column stays one.
    {"input_format_try_infer_dates", "0"},
    {"input_format_try_infer_datetimes", "0"},
}};

std::string Parameter(std::string_view name, std::string_view value) {
  std::string text = absl::StrCat("&", name, "=");
  http::AppendPercentEncoded(value, text);
  return text;
}

}  // namespace

int64_t NumberIn(const Value& cell) { return ParseInt64(cell.text()).value_or(0); }

Server::Server(const Config& config)
    : config_(config),
      client_(config.server, {}, config::MasksFor(config.written, config.exposure)) {}

absl::StatusOr<http::Response> Server::Post(std::string_view parameters, http::Request request) {
  request.method = "POST";
  request.url = absl::StrCat("/?", parameters);
  request.headers = {"Content-Type: application/octet-stream"};
  request.wanted_header = "X-ClickHouse-Exception-Code";
  absl::StatusOr<http::Response> response = client_.Send(std::move(request));
  may_have_restarted_ |= !response.ok();
  RETURN_IF_ERROR(At("ClickHouse", response.status()));
  return response;
}

// The status may have been sent before the error came.
Answer Server::AnswerOf(const http::Response& response) const {
  if (response.status == 200 && response.wanted_header.empty() && response.body.empty()) return {};
  static constexpr LazyRE2 kCode = {R"(Code: (\d+)\.)"};
  Answer answer = {.http_status = response.status};
  if (!absl::SimpleAtoi(response.wanted_header, &answer.code))
    RE2::PartialMatch(response.body, *kCode, &answer.code);
  // The error of a constraint quotes the row, which may hold any words.
  const size_t after_row = answer.code == kViolatedConstraint ? response.body.rfind('\'') + 1 : 0;
  answer.names_view = response.body.find("while pushing to view", after_row) != std::string::npos;
  answer.message = absl::StrCat(
      "ClickHouse: ", answer.code == 0 ? absl::StrCat("HTTP ", response.status, ": ") : "",
      response.body.empty() ? "error " + client_.Quote(response.wanted_header)
                            : client_.Quote(response.body));
  if (answer.code == 0 && response.status == 404)
    answer.message += "; sink.url mostly has no path, and sink.database names the database";
  return answer;
}

absl::Status Server::Expect(const Answer& answer) {
  // They mean a wrong login, a read-only user, or a missing right.
  constexpr std::array kDenials = {164, 192, 193, 194, 195, 291, 392, 497, 516};
  if (answer.ok()) return absl::OkStatus();
  if (std::ranges::contains(kDenials, answer.code)) return Denied(answer.message);
  return Unavailable(answer.message);
}

absl::StatusOr<absl::Span<const Value>> Server::Select(std::string_view sql) {
  ASSIGN_OR_RETURN(const http::Response response,
                   Post("wait_end_of_query=1", {.body = absl::StrCat(sql, " FORMAT JSONCompact"),
                                                .keep_bytes = kLargestResult}));
  result_.Clear();
  if (response.status == 200 && response.wanted_header.empty()) {
    const Value result = json_.Parse(result_.Copy(response.body), result_).value_or(Value());
    if (result.Field("data").kind() == Value::Kind::kArray && result.Field("exception").is_absent())
      return result.Field("data").children();
  }
  RETURN_IF_ERROR(Expect(AnswerOf(response)));
  return Unavailable("sink.url gives an empty answer; is it ClickHouse's HTTP interface?");
}

absl::Status Server::Stream(std::string_view sql, std::function<bool(std::string_view)> receive) {
  ASSIGN_OR_RETURN(
      const http::Response response,
      Post("", {.body = absl::StrCat(sql, " FORMAT RowBinary"), .receive = std::move(receive)}));
  return Expect(AnswerOf(response));
}

absl::Status Server::Run(std::string_view sql) {
  ASSIGN_OR_RETURN(const http::Response response,
                   Post("wait_end_of_query=1", {.body = std::string(sql)}));
  return Expect(AnswerOf(response));
}

absl::StatusOr<Answer> Server::Insert(std::string_view head, std::string_view token,
                                      std::string block, bool has_views) {
  ASSIGN_OR_RETURN(const ServerFacts* facts, Facts());
  // A view would meet this limit when its table has the rows already, and so at every repeat.
  const std::string_view any_partitions = has_views ? "&max_partitions_per_insert_block=0" : "";
  ASSIGN_OR_RETURN(
      const http::Response response,
      Post(absl::StrCat("wait_end_of_query=1", facts->insert_settings, any_partitions,
                        Parameter(kTokenSetting, token), Parameter("query", head)),
           {.body = std::move(block), .keep_bytes = 1 << 20, .is_sent_at_most_once = true}));
  return AnswerOf(response);
}

absl::StatusOr<const ServerFacts*> Server::Facts() {
  if (facts_ && !may_have_restarted_) return &*facts_;
  const auto table_setting = [](std::string_view name) {
    return absl::StrCat("(SELECT any(value) FROM system.merge_tree_settings WHERE name = '", name,
                        "'), ");
  };
  ASSIGN_OR_RETURN(
      const absl::Span<const Value> rows,
      Select(absl::StrCat("SELECT currentDatabase(), version(), ",
                          "(SELECT count() FROM system.table_engines WHERE name = 'Alias'), ",
                          table_setting("non_replicated_deduplication_window"),
                          table_setting("replicated_deduplication_window"),
                          table_setting("replicated_deduplication_window_seconds"),
                          table_setting("fsync_after_insert"),
                          "(SELECT groupArray(name) FROM system.settings WHERE description NOT "
                          "LIKE 'Obsolete%')")));
  const Value row = rows.empty() ? Value() : rows[0];
  const auto knows = [&](std::string_view setting) {
    return std::ranges::contains(row.Item(7).children(), setting, &Value::text);
  };
  if (!knows(kTokenSetting))
    return NeedsOperator("ClickHouse ", client_.Quote(row.Item(1).text()), " has no ",
                         kTokenSetting, ", so a retry could double rows; upgrade it");
  ServerFacts facts = {
      .database = config_.database.empty() ? std::string(row.Item(0).text()) : config_.database,
      .has_alias_engine = NumberIn(row.Item(2)) > 0,
      .plain_window = NumberIn(row.Item(3)),
      .replicated_window = NumberIn(row.Item(4)),
      .replicated_window_seconds = NumberIn(row.Item(5)),
      .syncs_inserts = NumberIn(row.Item(6)) > 0};
  for (const auto& [name, value] : kInsertSettings) {
    if (knows(name)) facts.insert_settings += Parameter(name, value);
  }
  may_have_restarted_ = false;
  return &(*(facts_ = std::move(facts)));
}

}  // namespace oncesink::clickhouse_sink
