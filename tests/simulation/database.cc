#include "tests/simulation/database.h"

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "idempotency/ledger/rows.h"
#include "sinks/custom/custom.h"
#include "tests/simulation/staging.h"

namespace oncesink::simulation {

using sdk::Status;

constexpr absl::Duration kLockTimeout = absl::Seconds(4);

// Nobody else runs between the first change to the ledger's rows and the commit. Records may be
// written long before that, and each locks a row that others may want too.
class Database::Connection final : public sdk::Sink {
 public:
  // `staged` may be null.
  Connection(Database& db, Process& process, std::shared_ptr<Staged> staged)
      : db_(db), process_(process), failovers_(db.failovers_), staged_(std::move(staged)) {}
  ~Connection() override { Rollback(); }

  Status Open() override { return Reach(); }

  Status Begin(Access access) override {
    process_.may_be_stopped();
    writes_ = access == Access::kWrite;
    if (staged_ != nullptr && Reach().ok()) ShowStaged();
    return Reach();
  }

  Status Commit() override {
    if (!Reach().ok() || db_.fate_.Strikes(writes_ ? 25 : 200))
      return Status::Unavailable("the commit did not arrive");
    for (auto& [id, effect] : written_) effect.at = db_.fate_.now;
    if (staged_ != nullptr && !Unstage()) return Status::Ok();
    for (const auto& [key, before] : std::exchange(undo_, {})) Observe(key);
    for (const auto& [id, effect] : std::exchange(written_, {})) {
      db_.fate_.Tell(process_.name, " writes ", effect.place.first, ":", effect.place.second);
      db_.contents.effects.push_back(effect);
      db_.contents.ids.push_back(id);
    }
    Unlock();
    process_.may_be_stopped();
    return writes_ && db_.fate_.Strikes(25) ? Status::Unavailable("the reply was lost")
                                            : Status::Ok();
  }

  void Rollback() override {
    for (auto& [key, before] : std::exchange(undo_, {})) {
      if (before) {
        rows()[key] = *std::move(before);
      } else {
        rows().erase(key);
      }
    }
    written_.clear();
    Unlock();
  }

  Status Write(const sdk::Record& record) override {
    if (db_.refuses && record.Select("value.n").text == "-1")
      return Status::Rejected("n is negative");
    const std::string id = record.Select("value.id").text;
    if (db_.shared_rows > 0 && !Lock(std::stoll(id) % db_.shared_rows))
      return Status::Unavailable("a row stays locked");
    written_.push_back({id, {ParsePlace(record.Select("value.place").text)}});
    return Status::Ok();
  }

  Status Put(std::string_view key, std::string_view value) override {
    Remember(key);
    rows()[std::string(key)] = value;
    return Status::Ok();
  }

  Status Erase(std::string_view key) override {
    Remember(key);
    rows().erase(std::string(key));
    return Status::Ok();
  }

  Status Scan(std::string_view first, std::string_view end, const Visitor& visit) override {
    if (Status reach = Reach(); !reach.ok()) return reach;
    for (auto row = rows().lower_bound(first);
         row != rows().end() && row->first < end && visit(row->first, row->second);)
      ++row;
    return Status::Ok();
  }

 private:
  decltype(Contents::rows)& rows() const { return db_.contents.rows; }

  Status Reach() const {
    const bool is_cut =
        process_.is_dead || failovers_ != db_.failovers_ || db_.fate_.now < db_.down_until;
    return is_cut ? Status::Unavailable("the database cannot be reached") : Status::Ok();
  }

  std::optional<std::string> Find(const std::string& key) const {
    const auto row = rows().find(key);
    return row != rows().end() ? std::optional(row->second) : std::nullopt;
  }

  // The staged rows are there for the length of a transaction, unless another has changed one.
  void ShowStaged() {
    for (const auto& [key, row] : staged_->rows) staged_->is_lost |= Find(key) != row.before;
    if (staged_->is_lost) return;
    for (const auto& [key, row] : staged_->rows) {
      undo_[key] = row.before;
      if (row.now) {
        rows()[key] = *row.now;
      } else {
        rows().erase(key);
      }
    }
  }

  // Returns whether the transaction is a flush, which now has all that was staged. Otherwise it has
  // been added to that.
  bool Unstage() {
    if (writes_ && !staged_->is_lost) {
      for (const auto& [key, before] : undo_) staged_->rows[key] = {before, Find(key)};
      staged_->written.append_range(written_);
      if (staged_->is_flushing) {
        written_ = std::exchange(*staged_, {}).written;
        return true;
      }
    }
    Rollback();
    return false;
  }

  // A holder that waits itself is further down the stack, and cannot go on before this does.
  bool Lock(int64_t row) {
    const auto holder = [&] -> const Connection* {
      const Connection* other = db_.lock_holders_[row];
      return other != nullptr && other != this && other->Reach().ok() ? other : nullptr;
    };
    is_waiting_ = true;
    for (const absl::Duration until = db_.fate_.now + kLockTimeout;
         holder() != nullptr && !holder()->is_waiting_ && db_.fate_.now < until;) {
      db_.fate_.Tell(process_.name, " waits for row ", row, " of ", holder()->process_.name);
      if (!process_.wait()) break;
    }
    is_waiting_ = false;
    if (holder() != nullptr) return false;
    db_.lock_holders_[row] = this;
    return true;
  }

  void Unlock() {
    std::erase_if(db_.lock_holders_, [this](const auto& entry) { return entry.second == this; });
  }

  void Remember(std::string_view key) {
    CHECK(writes_);
    undo_.try_emplace(std::string(key), Find(std::string(key)));
  }

  void Observe(const std::string& key) {
    const auto row = rows().find(key);
    if (row == rows().end() || !key.contains("/position ")) return;
    const Ownership stored = ledger_rows::ParsePosition(key, row->second).value();
    const Partition& partition = stored.position.partition;
    if (stored.position.is_retired()) {
      db_.contents.topics_since.erase(partition.topic);
    } else {
      db_.contents.topics_since.try_emplace(partition.topic, db_.fate_.now);
    }
    auto& [token, claimer] = db_.contents.tokens_and_claimers[partition];
    const bool claims = std::exchange(token, stored.token) != stored.token;
    if (claims) {
      claimer = process_.name;
      db_.last_claim_at = db_.fate_.now;
    }
    db_.fate_.Tell(process_.name, claims ? " claims " : " moves ", partition, " at ",
                   stored.position.next, stored.position.has_replays() ? ", with replays" : "");
    if (!token.empty() && claimer != process_.name) db_.stale_commits.push_back(partition);
  }

  Database& db_;
  Process& process_;
  const int64_t failovers_;
  const std::shared_ptr<Staged> staged_;
  bool writes_ = false;
  bool is_waiting_ = false;
  std::map<std::string, std::optional<std::string>> undo_;
  std::vector<std::pair<std::string, audit::Effect>> written_;
};

SinkConfig Database::SinkFor(Process& process) {
  if (!stages) return ConfigFor(process, nullptr);
  const auto make = [this, &process](const SinkContext& context) {
    const auto staged = std::make_shared<Staged>();
    return StagingSink(ConfigFor(process, staged).make(context), staged);
  };
  return {.make = make, .stages = true};
}

SinkConfig Database::ConfigFor(Process& process, const std::shared_ptr<Staged>& staged) {
  const auto connect = [this, &process, staged](const sdk::Settings&) {
    return std::make_unique<Connection>(*this, process, staged);
  };
  const SinkType type =
      custom_sink::TypeOf({.name = "simulated", .make = connect, .writes_side_by_side = true});
  const config::Node written = {.kind = config::Node::Kind::kObject,
                                .children = {{config::Node::Kind::kString, "type", type.name}}};
  config::Problems problems;
  return type.config.parse({written, "sink", problems}).value();
}

void Database::FailOver(Contents replica) {
  contents = std::move(replica);
  ++failovers_;
}

audit::Place ParsePlace(std::string_view text) {
  const size_t colon = text.find(':');
  audit::Place place;
  if (!absl::SimpleAtoi(text.substr(0, colon), &place.first) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &place.second))
    return {-1, -1};
  return place;
}

}  // namespace oncesink::simulation
