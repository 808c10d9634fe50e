#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "record/json.h"
#include "sinks/clickhouse/config.h"
#include "sinks/clickhouse/sql.h"

namespace oncesink::clickhouse_sink {

inline constexpr int kViolatedConstraint = 469;

// What the server has said to a statement.
struct Answer {
  bool ok() const { return message.empty(); }

  int code = 0;         // ClickHouse's own. It is 0 if the answer has none, as from a proxy.
  int http_status = 0;  // These two say what went wrong.
  std::string message;
  bool names_view = false;
};

// What does not change while a server runs.
struct ServerFacts {
  std::string database;  // For a table whose name has none.
  bool has_alias_engine = false;
  std::string insert_settings;  // They are parameters of a URL.
  // These hold for a table that sets none.
  int64_t plain_window = 0;
  int64_t replicated_window = 0;
  int64_t replicated_window_seconds = 0;
  bool syncs_inserts = false;
};

// ClickHouse's HTTP interface. One thread at a time uses it, but any may call Interrupt.
class Server {
 public:
  // The config must outlive it.
  explicit Server(const Config& config);

  absl::StatusOr<const ServerFacts*> Facts();

  // Returns each row as an array. They last until the next call.
  absl::StatusOr<absl::Span<const Value>> Select(std::string_view sql);
  // Hands over the result in RowBinary, piece by piece.
  absl::Status Stream(std::string_view sql, std::function<bool(std::string_view)> receive);
  absl::Status Run(std::string_view sql);
  // `head` is the statement up to its data, which is one Native block.
  absl::StatusOr<Answer> Insert(std::string_view head, std::string_view token, std::string block,
                                bool has_views);

  void Interrupt() { client_.Interrupt(); }

 private:
  absl::StatusOr<http::Response> Post(std::string_view parameters, http::Request request);
  Answer AnswerOf(const http::Response& response) const;
  absl::Status Expect(const Answer& answer);

  const Config& config_;
  http::Client client_;
  std::optional<ServerFacts> facts_;
  bool may_have_restarted_ = false;
  JsonParser json_;
  Arena result_;
};

// Returns a whole number of a result, whether or not it came in quotes. NULL gives 0.
int64_t NumberIn(const Value& cell);

}  // namespace oncesink::clickhouse_sink
