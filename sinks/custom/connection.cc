#include "sinks/custom/connection.h"

#include "base/text.h"

namespace oncesink::custom_sink {
namespace {

using Kind = sdk::Status::Kind;

constexpr size_t kMostSelectors = 10'000;

static_assert(std::to_underlying(sdk::Value::Kind::kObject) ==
              std::to_underlying(Value::Kind::kObject));

std::string_view MessageOf(const sdk::Status& status) {
  return status.message.empty() ? std::string_view("the sink gave no reason") : status.message;
}

absl::Status Sorted(const sdk::Status& status) {
  switch (status.kind) {
    case Kind::kOk:
      return absl::OkStatus();
    case Kind::kUnavailable:
      return Unavailable(MessageOf(status));
    case Kind::kFatal:
      return NeedsOperator(MessageOf(status));
    default:
      return NeedsOperator("only a sink's Write may reject or ignore, and another call did: ",
                           MessageOf(status));
  }
}

}  // namespace

class Connection::View final : public sdk::Record {
 public:
  View(const oncesink::Record& record, Connection& connection)
      : record_(record), selectors_(connection.selectors_) {}

  bool is_tombstone() const override { return record_.is_tombstone(); }

  sdk::Value Select(std::string_view text) const override {
    if (selectors_.size() >= kMostSelectors) selectors_.clear();
    auto known = selectors_.find(text);
    if (known == selectors_.end()) known = selectors_.emplace(text, Selector::Parse(text)).first;
    if (!known->second.ok()) {
      problem_.Update(
          NeedsOperator("the sink selects ", Quoted(text), ": ", known->second.status().message()));
      return {};
    }
    Selector::Scratch scratch;
    const Value value = known->second->Pick(record_, scratch);
    sdk::Value picked = {static_cast<sdk::Value::Kind>(value.kind())};
    if (value.is_container()) AppendJson(value, picked.text);
    if (!value.is_container() && !value.is_nullish()) picked.text = value.text();
    return picked;
  }

  const absl::Status& problem() const { return problem_; }

 private:
  const oncesink::Record& record_;
  absl::flat_hash_map<std::string, absl::StatusOr<Selector>>& selectors_;
  mutable absl::Status problem_;
};

sdk::Status Connection::Try(absl::FunctionRef<sdk::Status()> call) const try {
  if (interrupted_) return sdk::Status::Unavailable("the sink was interrupted");
  sdk::Status status = call();
  if (!status.message.empty()) status.message = masks_.Apply(Redact(status.message));
  return status;
} catch (const std::exception& error) {
  return sdk::Status::Fatal(
      absl::StrCat("the sink threw an exception: ", masks_.Apply(Redact(error.what()))));
} catch (...) {
  return sdk::Status::Fatal("the sink threw an exception");
}

absl::Status Connection::Call(absl::FunctionRef<sdk::Status()> call) const {
  return Sorted(Try(call));
}

absl::Status Connection::Open() {
  if (sink_ != nullptr) return absl::OkStatus();
  absl::Status status = Call([this] {
    absl::StatusOr<std::unique_ptr<sdk::Sink>> made = make_();
    if (!made.ok()) return sdk::Status::Unavailable(std::string(made.status().message()));
    sink_ = *std::move(made);
    return sink_ != nullptr ? sink_->Open() : sdk::Status::Fatal("the sink's type made no sink");
  });
  if (!status.ok()) sink_.reset();
  return status;
}

absl::Status Connection::Transact(bool writes, absl::FunctionRef<absl::Status()> work) {
  RETURN_IF_ERROR(Begin(writes));
  const absl::Status status = work();
  return status.ok() ? Commit(writes) : Abort(status);
}

absl::Status Connection::Begin(bool writes) {
  RETURN_IF_ERROR(Open());
  absl::Status status = Call(
      [&] { return sink_->Begin(writes ? sdk::Sink::Access::kWrite : sdk::Sink::Access::kRead); });
  if (!status.ok()) sink_.reset();
  return status;
}

absl::Status Connection::Commit(bool writes) {
  absl::Status status = Call([this] { return sink_->Commit(); });
  if (status.ok()) return status;
  sink_.reset();
  return writes && OutcomeOf(status) == Outcome::kUnavailable ? ReplyLost(status.message())
                                                              : status;
}

absl::Status Connection::Rollback() try {
  sink_->Rollback();
  return absl::OkStatus();
} catch (...) {
  sink_.reset();
  return NeedsOperator("the sink threw an exception while it rolled back");
}

absl::Status Connection::Abort(const absl::Status& cause) {
  const absl::Status rolled_back = Rollback();
  sink_.reset();
  return rolled_back.ok() ? cause
                          : NeedsOperator(rolled_back.message(), ", after: ", cause.message());
}

absl::Status Connection::Put(std::string_view key, std::string_view value) {
  return Call([&] { return sink_->Put(key, value); });
}

absl::Status Connection::Erase(std::string_view key) {
  return Call([&] { return sink_->Erase(key); });
}

absl::Status Connection::Scan(std::string_view first, std::string_view end, Visitor visit) {
  absl::StatusOr<bool> goes_on = true;
  const sdk::Sink::Visitor relay = [&](std::string_view key, std::string_view value) {
    if (!goes_on.value_or(false)) return false;
    goes_on = key >= first && key < end
                  ? visit(key, value)
                  : NeedsOperator("the sink's Scan gave a key outside its range");
    return goes_on.value_or(false);
  };
  RETURN_IF_ERROR(Call([&] { return sink_->Scan(first, end, relay); }));
  return goes_on.status();
}

absl::StatusOr<bool> Connection::Write(const Record& record) {
  const View view(record, *this);
  const sdk::Status status = Try([&] { return sink_->Write(view); });
  RETURN_IF_ERROR(view.problem());
  if (status.kind == Kind::kRejected) return BadData(MessageOf(status));
  if (status.kind == Kind::kIgnored) return false;
  RETURN_IF_ERROR(Sorted(status));
  return true;
}

}  // namespace oncesink::custom_sink
