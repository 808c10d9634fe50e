#include "sinks/custom/custom.h"

#include "config/url_exposure.h"
#include "sinks/custom/connection.h"

namespace oncesink::custom_sink {
namespace {

constexpr BatchLimits kBatch = {
    .max_records = 10'000, .max_bytes = 16 << 20, .linger = absl::Milliseconds(5)};

// They are resolved for each connection, so that a new one sees a rotated password.
using Written = std::map<std::string, std::optional<config::Deferred>>;

class CustomSink final : public Sink {
 public:
  CustomSink(Connection::Make make, Masks masks, const SinkContext& context)
      : connection_(std::move(make), std::move(masks)),
        ledger_(connection_, context.ledger),
        may_create_(context.ledger.create) {}

  absl::StatusOr<std::vector<std::string>> Check(
      absl::Span<const std::string> /*topics*/) override {
    if (!may_create_)
      return NeedsOperator("this kind of sink cannot promise ledger.create false; remove the key");
    RETURN_IF_ERROR(connection_.Open());
    return std::vector<std::string>();
  }

  Ledger& ledger() override { return ledger_; }

  // The user's sink encodes each record as it writes it, so Encode has nothing to do.
  absl::Status WriteAhead(const Batch& batch, Encoded& encoded) override {
    while (!is_written_) {
      RETURN_IF_ERROR(connection_.Begin(/*writes=*/true));
      const absl::StatusOr<bool> starts_over = WriteRecords(batch, encoded.verdicts);
      if (!starts_over.ok()) return connection_.Abort(starts_over.status());
      if (*starts_over) RETURN_IF_ERROR(connection_.Rollback());
      is_written_ = !*starts_over;
    }
    return absl::OkStatus();
  }

  absl::Status Rollback() override {
    return std::exchange(is_written_, false) ? connection_.Rollback() : absl::OkStatus();
  }

  void Disconnect() override { connection_.Close(); }

  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) override {
    RETURN_IF_ERROR(WriteAhead(batch, encoded));
    is_written_ = false;
    LedgerUpdate update = UpdateFor(batch, encoded.verdicts);
    if (const absl::Status stored = ledger_.Store(batch.lease, update); !stored.ok())
      return connection_.Abort(stored);
    RETURN_IF_ERROR(connection_.Commit(/*writes=*/true));
    return Committed{std::move(encoded.verdicts), std::move(update)};
  }

  void Interrupt() override { connection_.Interrupt(); }

 private:
  // Returns whether the transaction must start over, since the sink has ignored a record that had
  // replaced others. A reject that ends the batch early ends it after the last write, so for that
  // nothing need be undone.
  absl::StatusOr<bool> WriteRecords(const Batch& batch, Verdicts& verdicts) {
    RETURN_IF_ERROR(ledger_.CheckFence(batch.lease, StartingPositions(batch, verdicts)));
    bool has_restored = false;
    for (size_t i = 0; i < verdicts.size(); ++i) {
      if (!verdicts.is_write(i)) continue;
      const absl::Status follows = batch.record(i).CheckFollowsItsWrite();
      const absl::StatusOr<bool> written =
          follows.ok() ? connection_.Write(batch.record(i)) : follows;
      if (IsBadData(written.status())) {
        verdicts.Reject(i, written.status().message());
        continue;
      }
      RETURN_IF_ERROR(written.status());
      if (*written) continue;
      verdicts.Ignore(i);
      has_restored |= verdicts.RestoreReplaced(i);
    }
    return has_restored;
  }

  Connection connection_;
  KeyedLedger ledger_;
  const bool may_create_;
  bool is_written_ = false;  // A batch is, and its transaction is open.
};

template <typename T>
config::Type<config::Deferred> CheckedAs(const config::Type<T>& type) {
  return {type.shape, [type](const config::Field& field) {
            return type.parse(field).transform(
                [&](const T&) { return config::Deferred{field.node().text}; });
          }};
}

config::Type<config::Deferred> KeyType(sdk::Key::Kind kind) {
  using config::Visibility;
  switch (kind) {
    case sdk::Key::Kind::kPath:
      return config::Exposed({.visibility = Visibility::kPlain, .is_address = true},
                             CheckedAs(config::Path()));
    case sdk::Key::Kind::kSelector:
      return CheckedAs(Selector::Type());
    case sdk::Key::Kind::kPlain:
      return config::Plain(config::DeferredText());
    case sdk::Key::Kind::kSecret:
      return config::Secret(config::DeferredText());
    case sdk::Key::Kind::kAddress:
      return config::Exposed(config::UrlExposure(), config::DeferredText());
    case sdk::Key::Kind::kText:
      break;
  }
  // It may be a password, or the host that a password is sent to.
  return config::Exposed({.is_address = true}, config::DeferredText());
}

Masks MasksFor(const sdk::SinkType& type, const Written& written) {
  config::Node values = {config::Node::Kind::kObject};
  std::vector<config::Key> keys;
  for (const sdk::Key& key : type.keys) {
    const std::optional<config::Deferred>& value = written.at(key.name);
    if (!value) continue;
    values.children.push_back({config::Node::Kind::kString, key.name, value->written});
    keys.push_back({key.name, KeyType(key.kind).shape, config::Unset()});
  }
  return config::MasksFor(values, config::ExposureOf(std::move(keys)));
}

void Declare(const sdk::SinkType& type, config::Options& options, Written& written) {
  options.Add("type", std::ignore, config::Word({type.name}), config::Required(),
              "This program's own.");
  for (const sdk::Key& key : type.keys) {
    options.Add(key.name, written[key.name], KeyType(key.kind),
                key.required ? config::Required() : config::Unset(), key.help);
  }
}

}  // namespace

SinkType TypeOf(const sdk::SinkType& theirs) {
  const auto declare = [theirs](config::Options& options, Written& written) {
    Declare(theirs, options, written);
  };
  return MakeSinkType<Written>(
      theirs.name, declare, nullptr, [theirs](const std::shared_ptr<const Written>& written) {
        const auto connect = [make = theirs.make,
                              written] -> absl::StatusOr<std::unique_ptr<sdk::Sink>> {
          sdk::Settings settings;
          for (const auto& [name, value] : *written) {
            if (!value) continue;
            ASSIGN_OR_RETURN(settings[name], value->Get());
          }
          return make(settings);
        };
        return SinkConfig{.make =
                              [connect, theirs, written](const SinkContext& context) {
                                return std::make_unique<CustomSink>(
                                    connect, MasksFor(theirs, *written), context);
                              },
                          .batch = kBatch,
                          .writes_side_by_side = theirs.writes_side_by_side};
      });
}

}  // namespace oncesink::custom_sink
