#include "clients/postgres/connection.h"

#include <algorithm>

#include "absl/log/check.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"

namespace oncesink::postgres {
namespace {

constexpr int kBinary = 1;
constexpr std::string_view kCopyHeader("PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19);
constexpr std::string_view kCopyTrailer = "\377\377";
constexpr std::string_view kIdleSessionTimeout = "57P05";

std::string OneLine(std::string_view text) {
  return absl::StrJoin(absl::StrSplit(text, absl::ByAnyChar("\n\t "), absl::SkipEmpty()), " ");
}

// libpq follows its reasons with indented advice, which says the same every time.
std::string WithoutAdvice(std::string_view message) {
  const std::vector<std::string_view> lines = absl::StrSplit(
      message, '\n', [](std::string_view line) { return !line.empty() && line[0] != '\t'; });
  return absl::StrJoin(lines, "; ");
}

std::string ErrorField(const PGresult* result, int field) {
  const char* text = PQresultErrorField(result, field);
  return text != nullptr ? text : "";
}

std::string ErrorField(const Result& result, int field) { return ErrorField(result.get(), field); }

// libpq passes on an error that answers no statement as a notice.
void KeepFarewell(void* farewell, const PGresult* notice) {
  if (ErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED) != "FATAL") return;
  *static_cast<ServerError*>(farewell) = {.sqlstate = ErrorField(notice, PG_DIAG_SQLSTATE),
                                          .message = ErrorField(notice, PG_DIAG_MESSAGE_PRIMARY)};
}

}  // namespace

absl::StatusOr<RawConnection> Connect(const Settings& settings) {
  ASSIGN_OR_RETURN(const std::string written_url, settings.url.Get());
  const absl::StatusOr<std::string> url = ToLibpqUrl(written_url);
  if (!url.ok()) return Unavailable("the Postgres URL has changed: ", url.status().message());
  ASSIGN_OR_RETURN(const std::string user, settings.user.value_or({}).Get());
  ASSIGN_OR_RETURN(const std::string password, settings.password.value_or({}).Get());

  // Later entries win, and libpq skips empty ones.
  const std::pair<const char*, const char*> entries[] = {
      {"connect_timeout", "5"},
      {"target_session_attrs", "read-write"},
      {"fallback_application_name", "oncesink"},
      {"dbname", url->c_str()},
      {"user", user.c_str()},
      {"password", password.c_str()},
      {"client_encoding", "UTF8"},
      {nullptr, nullptr},
  };
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : entries) {
    keys.push_back(key);
    values.push_back(value);
  }
  RawConnection made(PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1));
  if (PQstatus(made.get()) == CONNECTION_OK) return made;
  return Unavailable("Postgres: ", WithoutAdvice(PQerrorMessage(made.get())));
}

// A role's idle_session_timeout is no outage. Any other end may be a failover, of which the caller
// must hear.
absl::Status Connection::DropIfClosedForIdleness() {
  if (connection_ == nullptr || in_transaction()) return absl::OkStatus();
  const bool is_open = PQconsumeInput(raw()) != 0;
  PQisBusy(raw());  // Parses what has come.
  const ServerError farewell = std::exchange(closing_error_, {});
  if (farewell.sqlstate == kIdleSessionTimeout) {
    connection_.reset();
    return absl::OkStatus();
  }
  return is_open && farewell.message.empty() ? absl::OkStatus() : Break(farewell.message);
}

absl::Status Connection::Open() {
  RETURN_IF_ERROR(DropIfClosedForIdleness());
  if (connection_ != nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(connection_, Connect(settings_));
  if (PQsetnonblocking(raw(), 1) != 0) return Break();
  closing_error_ = {};
  is_copying_ = is_measured_ = false;
  round_trip_ = absl::InfiniteDuration();
  PQsetNoticeReceiver(raw(), KeepFarewell, &closing_error_);
  return absl::OkStatus();
}

absl::Status Connection::Break(std::string_view cause) {
  const std::string text = WithoutAdvice(cause.empty() ? PQerrorMessage(raw()) : cause);
  connection_.reset();
  return Unavailable("Postgres: ", last_error_.message.empty() ? text : last_error_.message);
}

void Connection::Enqueue(absl::FunctionRef<int()> send) {
  if (queued_++ == 0 && parts_.empty()) {
    last_error_ = {};
    queue_status_ = is_copying() ? EndCopy() : Open();
    sent_at_ = clock_.Steady();
  }
  if (queue_status_.ok() && (PQenterPipelineMode(raw()) == 0 || send() == 0))
    queue_status_ = Break();
}

void Connection::Queue(const std::string& sql, const Params& params) {
  Enqueue([&] { return Send(sql, params); });
}

void Connection::Prepare(const std::string& sql) {
  const auto [entry, is_new] =
      prepared_.try_emplace(sql, absl::StrCat("oncesink_", prepared_.size()));
  if (!is_new) return;
  const std::string& name = entry->second;
  Enqueue([&] { return PQsendPrepare(raw(), name.c_str(), sql.c_str(), 0, nullptr); });
}

void Connection::QueueDescribe(const std::string& sql) {
  last_queued_.clear();
  Enqueue([&] { return PQsendPrepare(raw(), "", sql.c_str(), 0, nullptr); });
  Enqueue([&] { return PQsendDescribePrepared(raw(), ""); });
}

int Connection::Send(const std::string& sql, const Params& params) {
  std::vector<const char*> values;
  std::vector<int> sizes;
  std::vector<int> formats;
  for (const Param& param : params) {
    values.push_back(param.bytes ? param.bytes->c_str() : nullptr);
    sizes.push_back(param.bytes ? static_cast<int>(param.bytes->size()) : 0);
    formats.push_back(static_cast<int>(param.binary));
  }
  const int count = static_cast<int>(params.size());
  if (const auto named = prepared_.find(sql); named != prepared_.end()) {
    return PQsendQueryPrepared(raw(), named->second.c_str(), count, values.data(), sizes.data(),
                               formats.data(), kBinary);
  }
  const int sent = sql == last_queued_
                       ? PQsendQueryPrepared(raw(), "", count, values.data(), sizes.data(),
                                             formats.data(), kBinary)
                       : PQsendQueryParams(raw(), sql.c_str(), count, nullptr, values.data(),
                                           sizes.data(), formats.data(), kBinary);
  last_queued_ = sql;
  return sent;
}

void Connection::EndPart() {
  parts_.push_back(std::exchange(queued_, 0));
  last_queued_.clear();
  if (queue_status_.ok() && PQsendPipelineSync(raw()) == 0) queue_status_ = Break();
}

absl::StatusOr<std::vector<Result>> Connection::ReadPart(size_t count) {
  std::vector<Result> results;
  for (size_t statement = 0; statement < count; ++statement) {
    ASSIGN_OR_RETURN(Result result, NextResult());
    Note(result, statement);
    results.push_back(std::move(result));
    ASSIGN_OR_RETURN(const Result separator, NextResult());
    if (separator.get() != nullptr) return Break("the server's answers are out of step");
  }
  ASSIGN_OR_RETURN(const Result sync, NextResult());
  if (PQresultStatus(sync.get()) != PGRES_PIPELINE_SYNC) return Break();
  return results;
}

absl::StatusOr<std::vector<Result>> Connection::Flush() {
  if (queued_ == 0) return std::vector<Result>();
  EndPart();
  const size_t count = std::exchange(parts_, {}).back();
  RETURN_IF_ERROR(std::exchange(queue_status_, {}));
  ASSIGN_OR_RETURN(std::vector<Result> results, ReadPart(count));
  round_trip_ = std::min(round_trip_, clock_.Steady() - sent_at_);
  if (PQexitPipelineMode(raw()) == 0) return Break();
  RETURN_IF_ERROR(Verdict());
  return results;
}

absl::Status Connection::FlushParts(absl::FunctionRef<absl::Status(Part)> visit) {
  // A pooler may give the session to somebody else after this transaction.
  for (const auto& entry : std::exchange(prepared_, {}))
    Enqueue([&] { return PQsendClosePrepared(raw(), entry.second.c_str()); });
  EndPart();
  std::vector<size_t> counts = std::exchange(parts_, {});
  const size_t closed = counts.back();
  counts.pop_back();
  RETURN_IF_ERROR(std::exchange(queue_status_, {}));
  for (const size_t count : counts) {
    last_error_ = {};
    Part part;
    ASSIGN_OR_RETURN(part.results, ReadPart(count));
    if (!last_error_.message.empty()) {
      if (last_error_.sqlstate.empty()) return Break();
      part.status = last_error_.ToStatus();
      part.error = last_error_;
    }
    if (absl::Status status = visit(std::move(part)); !status.ok()) {
      connection_.reset();
      return IsContended(status) ? Unavailable(status.message()) : status;
    }
  }
  RETURN_IF_ERROR(ReadPart(closed).status());
  return PQexitPipelineMode(raw()) != 0 ? absl::OkStatus() : Break();
}

absl::StatusOr<Result> Connection::Run(const std::string& sql, const Params& params) {
  Queue(sql, params);
  ASSIGN_OR_RETURN(std::vector<Result> results, Flush());
  return std::move(results.back());
}

absl::Status Connection::SendScript(const std::string& sql) {
  RETURN_IF_ERROR(Flush().status());
  last_error_ = {};
  RETURN_IF_ERROR(is_copying() ? EndCopy() : Open());
  return PQsendQuery(raw(), sql.c_str()) != 0 ? absl::OkStatus() : Break();
}

absl::Status Connection::RunScript(const std::string& sql) {
  RETURN_IF_ERROR(SendScript(sql));
  return ReadUntilIdle();
}

absl::Status Connection::BeginCopy(const std::string& sql, std::vector<Result>* results) {
  RETURN_IF_ERROR(SendScript(sql));
  RETURN_IF_ERROR(ReadUntilIdle(results));
  is_copying_ = true;
  return PQputCopyData(raw(), kCopyHeader.data(), kCopyHeader.size()) == 1 ? absl::OkStatus()
                                                                           : Break();
}

absl::Status Connection::Copy(std::string_view bytes) {
  if (PQputCopyData(raw(), bytes.data(), static_cast<int>(bytes.size())) != 1) return Break();
  for (int unsent = PQflush(raw()); unsent != 0; unsent = PQflush(raw())) {
    if (unsent < 0) return Break();
    RETURN_IF_ERROR(Exchange(/*writing=*/true));
  }
  return absl::OkStatus();
}

absl::Status Connection::EndCopy() {
  is_copying_ = false;
  if (PQputCopyData(raw(), kCopyTrailer.data(), kCopyTrailer.size()) != 1 ||
      PQputCopyEnd(raw(), nullptr) != 1)
    return Break();
  return ReadUntilIdle();
}

absl::Status Connection::Commit() {
  const size_t commit = queued_;
  const absl::StatusOr<Result> result = Run("COMMIT");
  if (result.ok()) {
    // A transaction that has failed answers COMMIT with success and the tag ROLLBACK.
    CHECK_EQ(std::string_view(PQcmdStatus(result->get())), "COMMIT");
    return absl::OkStatus();
  }
  const std::string& code = last_error_.sqlstate;
  const bool refused =
      !code.empty() && (last_error_.statement < commit || IsBadData(result.status()));
  return refused ? result.status() : ReplyLost(result.status().message());
}

bool Connection::Rollback() {
  const ServerError cause = last_error_;
  Flush().IgnoreError();
  if (std::exchange(ends_with_transaction_, false)) connection_.reset();
  if (in_transaction()) {
    const bool is_stuck = PQtransactionStatus(raw()) == PQTRANS_ACTIVE && !is_copying_;
    if (is_stuck || !Run("ROLLBACK").ok()) connection_.reset();
  }
  last_error_ = cause;
  return connection_ != nullptr;
}

absl::Status Connection::MeasureRoundTrip() {
  if (connection_ != nullptr && is_measured_) return absl::OkStatus();
  for (int i = 0; i < 2; ++i) RETURN_IF_ERROR(Run("SELECT").status());
  is_measured_ = true;
  return absl::OkStatus();
}

std::optional<int> Connection::major_version() const {
  if (connection_ == nullptr) return std::nullopt;
  return PQserverVersion(raw()) / 10'000;
}

bool Connection::stores_utf8() const {
  const char* encoding = PQparameterStatus(raw(), "server_encoding");
  return encoding != nullptr && std::string_view(encoding) == "UTF8";
}

bool Connection::in_transaction() const {
  return connection_ != nullptr && PQtransactionStatus(raw()) != PQTRANS_IDLE;
}

void Connection::OnSilence(absl::Duration interval, std::function<void()> look) {
  silence_interval_ = interval;
  on_silence_ = std::move(look);
}

void Connection::Interrupt() {
  interrupted_ = true;
  waiter_.Interrupt();
}

absl::Status Connection::Wait(bool writing) {
  for (absl::Duration left = settings_.timeout;;) {
    const absl::Duration step = on_silence_ ? std::min(left, silence_interval_) : left;
    absl::Status ready = waiter_.Wait(PQsocket(raw()), writing, step);
    if (ready.ok() || interrupted_) return ready;
    if (step == left) return Unavailable("no answer for ", absl::FormatDuration(settings_.timeout));
    const absl::Time began = absl::Now();
    on_silence_();
    left -= step;
    left -= std::clamp(absl::Now() - began, absl::ZeroDuration(), left);
  }
}

absl::Status Connection::Exchange(bool writing) {
  const absl::Status ready = Wait(writing);
  if (!ready.ok()) return Break(ready.message());
  // One read may leave half of a TLS record inside OpenSSL, where poll cannot see it.
  for (int reads = PQsslInUse(raw()) != 0 ? 2 : 1; reads > 0; --reads) {
    if (PQconsumeInput(raw()) == 0) return Break();
  }
  return absl::OkStatus();
}

absl::StatusOr<Result> Connection::NextResult() {
  for (;;) {
    const int unsent = PQflush(raw());
    if (unsent < 0) return Break();
    if (PQisBusy(raw()) == 0) return Result(PQgetResult(raw()));
    RETURN_IF_ERROR(Exchange(unsent > 0));
  }
}

// A COPY that waits for rows counts as idle.
absl::Status Connection::ReadUntilIdle(std::vector<Result>* results) {
  for (size_t statement = 0;; ++statement) {
    ASSIGN_OR_RETURN(Result result, NextResult());
    if (result.get() == nullptr || PQresultStatus(result.get()) == PGRES_COPY_IN) return Verdict();
    Note(result, statement);
    if (PQstatus(raw()) != CONNECTION_OK) return Break();
    if (results != nullptr && last_error_.message.empty()) results->push_back(std::move(result));
  }
}

void Connection::Note(const Result& result, size_t statement) {
  if (PQresultStatus(result.get()) != PGRES_FATAL_ERROR || !last_error_.message.empty()) return;
  last_error_ = {
      .sqlstate = ErrorField(result, PG_DIAG_SQLSTATE),
      .message = ErrorField(result, PG_DIAG_MESSAGE_PRIMARY),
      .context = ErrorField(result, PG_DIAG_CONTEXT),
      .table = ErrorField(result, PG_DIAG_TABLE_NAME),
      .routine = ErrorField(result, PG_DIAG_SOURCE_FUNCTION),
      .points_into_sql = !ErrorField(result, PG_DIAG_STATEMENT_POSITION).empty() ||
                         !ErrorField(result, PG_DIAG_INTERNAL_POSITION).empty(),
      .statement = statement,
  };
  if (last_error_.sqlstate.empty()) last_error_.message = WithoutAdvice(PQerrorMessage(raw()));
  if (last_error_.message.empty()) last_error_.message = "an error with no message";
  if (const std::string detail = ErrorField(result, PG_DIAG_MESSAGE_DETAIL); !detail.empty()) {
    absl::StrAppend(&last_error_.message, ": ", OneLine(detail));
  }
}

absl::Status Connection::Verdict() {
  if (last_error_.message.empty()) return absl::OkStatus();
  if (last_error_.sqlstate.empty()) return Break();
  absl::Status status = last_error_.ToStatus();
  if (OutcomeOf(status) != Outcome::kUnavailable || IsContended(status)) return status;
  // The server may have become a standby, and only a new connection finds the primary.
  if (PQtransactionStatus(raw()) == PQTRANS_INERROR) {
    ends_with_transaction_ = true;  // The caller may yet go back to a savepoint.
  } else {
    connection_.reset();
  }
  return status;
}

}  // namespace oncesink::postgres
