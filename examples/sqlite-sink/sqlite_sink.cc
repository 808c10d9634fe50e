#include "sqlite_sink.h"

#include <sqlite3.h>

#include <charconv>

namespace {

using oncesink::sdk::Key;
using oncesink::sdk::Record;
using oncesink::sdk::Settings;
using oncesink::sdk::Sink;
using oncesink::sdk::Status;
using oncesink::sdk::Value;

using Database = std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)>;
using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

constexpr int kLockTimeoutMs = 3000;

// The user's SQL, and the selector of each of its parameters.
struct Action {
  Statement statement{nullptr, sqlite3_finalize};
  std::vector<std::string> selectors;
};

// A number that is not a 64-bit integer goes as text, so that the column's type decides its fate.
int Bind(sqlite3_stmt* statement, int index, const Value& value) {
  const std::string& text = value.text;
  switch (value.kind) {
    case Value::Kind::kAbsent:
    case Value::Kind::kNull:
      return sqlite3_bind_null(statement, index);
    case Value::Kind::kBool:
      return sqlite3_bind_int(statement, index, text == "true" ? 1 : 0);
    case Value::Kind::kBytes:
      return sqlite3_bind_blob64(statement, index, text.data(), text.size(), SQLITE_TRANSIENT);
    case Value::Kind::kNumber:
      if (int64_t whole = 0;
          std::from_chars(text.data(), text.data() + text.size(), whole).ec == std::errc() &&
          std::to_string(whole) == text)
        return sqlite3_bind_int64(statement, index, whole);
      [[fallthrough]];
    default:
      return sqlite3_bind_text64(statement, index, text.data(), text.size(), SQLITE_TRANSIENT,
                                 SQLITE_UTF8);
  }
}

std::string_view Column(sqlite3_stmt* statement, int index) {
  const void* bytes = sqlite3_column_blob(statement, index);
  return {static_cast<const char*>(bytes),
          static_cast<size_t>(sqlite3_column_bytes(statement, index))};
}

class SqliteSink final : public Sink {
 public:
  explicit SqliteSink(Settings settings) : settings_(std::move(settings)) {}

  Status Open() override {
    sqlite3* raw = nullptr;
    const int opened =
        sqlite3_open_v2(settings_["path"].c_str(), &raw, SQLITE_OPEN_READWRITE, nullptr);
    db_.reset(raw);
    if (opened != SQLITE_OK)
      return Status::Fatal("cannot open " + settings_["path"] +
                           "; create the database and its tables first");
    sqlite3_busy_timeout(raw, kLockTimeoutMs);
    if (Status status = Run("PRAGMA foreign_keys = ON"); !status.ok()) return status;
    if (Status status = Prepare("statement", on_record_); !status.ok()) return status;
    return settings_.count("tombstone_statement") > 0
               ? Prepare("tombstone_statement", on_tombstone_)
               : Status::Ok();
  }

  // IMMEDIATE takes the one write lock at once, so writers never overlap.
  Status Begin(Access access) override {
    if (Status status = Run(access == Access::kWrite ? "BEGIN IMMEDIATE" : "BEGIN"); !status.ok())
      return status;
    if (access == Access::kWrite)
      return Run(
          "CREATE TABLE IF NOT EXISTS oncesink_ledger (key BLOB PRIMARY KEY, value BLOB NOT NULL)");
    return Status::Ok();
  }
  Status Commit() override { return Run("COMMIT"); }
  void Rollback() override { static_cast<void>(Run("ROLLBACK")); }

  Status Write(const Record& record) override {
    const Action& action = record.is_tombstone() ? on_tombstone_ : on_record_;
    sqlite3_stmt* statement = action.statement.get();
    if (statement == nullptr) return Status::Ignored();
    for (size_t i = 0; i < action.selectors.size(); ++i) {
      if (Bind(statement, static_cast<int>(i + 1), record.Select(action.selectors[i])) != SQLITE_OK)
        return Failure(/*of_a_record=*/true);
    }
    // ON CONFLICT FAIL would keep half of a statement's work.
    if (Status status = Run("SAVEPOINT record"); !status.ok()) return status;
    Status written = Step(statement, nullptr, /*of_a_record=*/true);
    // At COMMIT, a deferred foreign key could not be traced to its record.
    int broken_keys = 0;
    int unused = 0;
    sqlite3_db_status(db_.get(), SQLITE_DBSTATUS_DEFERRED_FKS, &broken_keys, &unused, 0);
    if (written.ok() && broken_keys > 0)
      written = Status::Rejected("SQLite: FOREIGN KEY constraint failed");
    if (written.kind == Status::Kind::kRejected && sqlite3_get_autocommit(db_.get()) != 0)
      return Status::Fatal(
          written.message +
          ", and ended the transaction; use ABORT in place of ROLLBACK in the schema");
    if (written.kind == Status::Kind::kRejected) {
      if (Status status = Run("ROLLBACK TO record"); !status.ok()) return status;
    } else if (!written.ok()) {
      return written;
    }
    Status released = Run("RELEASE record");
    return released.ok() ? written : released;
  }

  Status Put(std::string_view key, std::string_view value) override {
    return Run("REPLACE INTO oncesink_ledger VALUES (?, ?)", {key, value});
  }
  Status Erase(std::string_view key) override {
    return Run("DELETE FROM oncesink_ledger WHERE key = ?", {key});
  }

  Status Scan(std::string_view first, std::string_view end, const Visitor& visit) override {
    bool has_table = false;
    Status status = Run("SELECT 1, 1 FROM sqlite_master WHERE name = 'oncesink_ledger'", {},
                        [&](auto, auto) { return has_table = true; });
    if (!status.ok() || !has_table) return status;
    return Run("SELECT key, value FROM oncesink_ledger WHERE key >= ? AND key < ? ORDER BY key",
               {first, end}, visit);
  }

 private:
  // An outage is never a bad record.
  Status Failure(bool of_a_record = false) const {
    const std::string message = std::string("SQLite: ") + sqlite3_errmsg(db_.get());
    switch (sqlite3_errcode(db_.get())) {
      case SQLITE_CONSTRAINT:
      case SQLITE_MISMATCH:
      case SQLITE_TOOBIG:
        return of_a_record ? Status::Rejected(message) : Status::Fatal(message);
      case SQLITE_ERROR:
      case SQLITE_CORRUPT:
      case SQLITE_NOTADB:
        return Status::Fatal(message);
      default:
        return Status::Unavailable(message);
    }
  }

  // :name is the value's field of that name, and $key or $offset is that selector.
  Status Prepare(const std::string& key, Action& action) {
    sqlite3_stmt* raw = nullptr;
    const char* rest = nullptr;
    const int prepared = sqlite3_prepare_v2(db_.get(), settings_[key].c_str(), -1, &raw, &rest);
    action.statement.reset(raw);
    if (prepared != SQLITE_OK) return Failure();
    // SQLite counts COMMIT, which would part the rows from the ledger, as read-only.
    if (raw == nullptr || sqlite3_stmt_readonly(raw) != 0 ||
        std::string_view(rest).find_first_not_of("; \t\r\n") != std::string_view::npos)
      return Status::Fatal("sink." + key + " must be one statement that writes");
    for (int i = 1; i <= sqlite3_bind_parameter_count(raw); ++i) {
      const char* name = sqlite3_bind_parameter_name(raw, i);
      if (name == nullptr || (name[0] != ':' && name[0] != '$'))
        return Status::Fatal("sink." + key + " takes only parameters such as :field and $key");
      action.selectors.push_back((name[0] == ':' ? "value." : "") + std::string(name + 1));
    }
    return Status::Ok();
  }

  Status Run(const char* sql, std::initializer_list<std::string_view> blobs = {},
             const Visitor& visit = nullptr) {
    Statement& statement = prepared_.try_emplace(sql, nullptr, sqlite3_finalize).first->second;
    if (sqlite3_stmt* raw = nullptr; statement == nullptr) {
      if (sqlite3_prepare_v2(db_.get(), sql, -1, &raw, nullptr) != SQLITE_OK) return Failure();
      statement.reset(raw);
    }
    int index = 0;
    for (const std::string_view blob : blobs) {
      // A null pointer would bind NULL.
      if (sqlite3_bind_blob64(statement.get(), ++index, blob.empty() ? "" : blob.data(),
                              blob.size(), SQLITE_STATIC) != SQLITE_OK)
        return Failure();
    }
    return Step(statement.get(), visit);
  }

  Status Step(sqlite3_stmt* statement, const Visitor& visit, bool of_a_record = false) {
    int code = sqlite3_step(statement);
    while (code == SQLITE_ROW && (!visit || visit(Column(statement, 0), Column(statement, 1))))
      code = sqlite3_step(statement);
    Status status = code == SQLITE_ROW || code == SQLITE_DONE ? Status::Ok() : Failure(of_a_record);
    sqlite3_reset(statement);
    return status;
  }

  Settings settings_;
  Database db_{nullptr, sqlite3_close_v2};
  std::map<std::string_view, Statement> prepared_;
  Action on_record_;
  Action on_tombstone_;
};

}  // namespace

oncesink::sdk::SinkType SqliteSinkType() {
  return {"sqlite",
          {{"path", Key::Kind::kPath, true, "The database, which must exist."},
           {"statement", Key::Kind::kPlain, true,
            "Run for each record. `:name` is a field of the value, and `$key` or `$offset` that "
            "selector."},
           {"tombstone_statement", Key::Kind::kPlain, false,
            "Run for each tombstone. Without it they are ignored."}},
          [](const Settings& settings) { return std::make_unique<SqliteSink>(settings); }};
}
