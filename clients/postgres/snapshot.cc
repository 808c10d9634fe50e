#include "clients/postgres/snapshot.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "clients/postgres/connection.h"
#include "pqxx/pqxx"

namespace oncesink::postgres {
namespace {

constexpr size_t kBytesPerFetch = 4 << 20;
constexpr size_t kFirstFetchRows = 16;
// The next rows may be far larger than the last.
constexpr size_t kMostFetchRows = 1000;

// The transaction is idle while its owner reads a topic. Floats must keep every digit as text, and
// a null in an array must not become the word. Older servers lack some of these settings.
constexpr std::string_view kSnapshotSettings = R"(
  SELECT set_config(name, wanted, true) FROM pg_settings JOIN (VALUES
    ('idle_in_transaction_session_timeout', '0'), ('transaction_timeout', '0'),
    ('statement_timeout', '0'), ('extra_float_digits', '3'), ('jit', 'off'),
    ('cursor_tuple_fraction', '1'), ('array_nulls', 'on')
  ) AS own(name, wanted) USING (name))";

class FetchedRows final : public Rows {
 public:
  explicit FetchedRows(const pqxx::result& result) : result_(result) {}

  int rows() const override { return result_.size(); }
  std::optional<std::string_view> NullableBytes(int row, int column) const override {
    const auto field = result_[row][column];
    if (field.is_null()) return std::nullopt;
    bytes_read_ += field.size();
    return field.view();
  }
  size_t bytes_read() const { return bytes_read_; }

 private:
  const pqxx::result& result_;
  mutable size_t bytes_read_ = 0;
};

absl::Status Ignore(const Rows& /*rows*/) { return absl::OkStatus(); }

std::string FirstLineOf(std::string_view text) {
  text = absl::StripPrefix(text.substr(0, text.find('\n')), "ERROR:");
  return std::string(absl::StripAsciiWhitespace(text));
}

}  // namespace

struct Snapshot::Session {
  explicit Session(PGconn* raw) : connection(pqxx::connection::seize_raw_connection(raw)) {}

  pqxx::connection connection;
  std::optional<pqxx::transaction<pqxx::repeatable_read, pqxx::write_policy::read_only>>
      transaction;
};

Snapshot::Snapshot(Settings settings) : settings_(std::move(settings)) {}

// There is nothing to commit, and a rollback would wait for a server that may be frozen.
Snapshot::~Snapshot() { Interrupt(); }

void Snapshot::Interrupt() {
  const absl::MutexLock lock(mutex_);
  is_interrupted_ = true;
  if (timer_) timer_->Set(absl::ZeroDuration());
}

absl::Status Snapshot::Open() {
  ASSIGN_OR_RETURN(RawConnection raw, Connect(settings_));
  session_ = std::make_unique<Session>(raw.release());
  session_->connection.set_notice_handler([](pqxx::zview /*notice*/) {});
  const absl::MutexLock lock(mutex_);
  timer_.emplace(deadlines_, session_->connection.sock());
  return absl::OkStatus();
}

absl::Status Snapshot::Run(const std::string& sql, Visit visit) try {
  if (session_ == nullptr) RETURN_IF_ERROR(Open());
  const auto set_deadline = [this](absl::Duration from_now) {
    const absl::MutexLock lock(mutex_);
    timer_->Set(is_interrupted_ ? absl::ZeroDuration() : from_now);
  };
  set_deadline(settings_.timeout);
  if (!session_->transaction)
    session_->transaction.emplace(session_->connection).exec(kSnapshotSettings);
  const pqxx::result result = session_->transaction->exec(sql);
  set_deadline(absl::InfiniteDuration());
  return visit(FetchedRows(result));
} catch (const pqxx::sql_error& error) {
  if (error.sqlstate().empty()) return Unavailable("Postgres: ", FirstLineOf(error.what()));
  return ServerError{.sqlstate = std::string(error.sqlstate()),
                     .message = FirstLineOf(error.what())}
      .ToStatus();
} catch (const pqxx::failure& error) {
  const absl::MutexLock lock(mutex_);
  if (timer_ && timer_->has_passed()) return Unavailable("Postgres has not answered in time");
  return Unavailable("Postgres: ", FirstLineOf(error.what()));
}

absl::Status Snapshot::Execute(const std::string& sql) { return Run(sql, Ignore); }

// Only a binary cursor has libpqxx hand over values in their binary form.
absl::Status Snapshot::Query(const std::string& sql, Visit visit) {
  std::string first = absl::StrCat("DECLARE oncesink BINARY NO SCROLL CURSOR FOR ", sql, ";");
  size_t wanted = kFirstFetchRows;
  for (bool has_more = true; has_more; first.clear()) {
    RETURN_IF_ERROR(Run(absl::StrCat(first, "FETCH ", wanted, " FROM oncesink"),
                        [&](const Rows& rows) -> absl::Status {
                          RETURN_IF_ERROR(visit(rows));
                          has_more = std::cmp_equal(rows.rows(), wanted);
                          const size_t bytes = static_cast<const FetchedRows&>(rows).bytes_read();
                          wanted = std::clamp<size_t>(wanted * kBytesPerFetch / (bytes + 1), 1,
                                                      std::min(wanted * 8, kMostFetchRows));
                          return absl::OkStatus();
                        }));
  }
  return Execute("CLOSE oncesink");
}

absl::Status Snapshot::TryQuery(const std::string& sql, Visit visit) {
  RETURN_IF_ERROR(Execute("SAVEPOINT attempt"));
  absl::Status status = Query(sql, visit);
  if (!IsBadData(status)) RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(Execute("ROLLBACK TO attempt; RELEASE attempt"));
  return status;
}

}  // namespace oncesink::postgres
