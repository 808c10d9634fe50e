#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/log.h"
#include "base/status.h"
#include "clients/kafka/settings.h"
#include "config/options.h"
#include "idempotency/ledger/ledger.h"
#include "record/envelopes/unavailable.h"
#include "sinks/batch.h"

namespace oncesink {

// Where records take effect. It connects when first needed, and again after an outage.
// Used by one thread at a time, except for Interrupt.
class Sink {
 public:
  virtual ~Sink() = default;

  // Finds what can be known to be wrong before the first record of `topics`, and with
  // `only_checking` changes nothing. Returns what the operator should know even so.
  virtual absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) = 0;

  virtual Ledger& ledger() = 0;

  // Stores the batch's writes atomically with batch.Update(), fenced as Ledger::Write is. The
  // effect is that of applying the writes one by one. A record that cannot be stored goes to
  // batch.Reject, and an outage never does. Any failure but ReplyLost has stored nothing.
  //
  // A sink that cannot roll back may instead apply what the stored batch.plan() holds, so that a
  // repeat is the same, and postpone the rest.
  virtual absl::Status Commit(const Lease& lease, Batch& batch) = 0;

  // What the record would become, for people, or nothing if it would be ignored. Bad data if it
  // would be rejected for what it holds. Changes nothing.
  virtual absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) {
    return std::string(record.value_bytes.value_or("(tombstone)"));
  }

  // Makes the current call, and every later one, fail soon.
  virtual void Interrupt() = 0;
};

struct BatchLimits {
  int64_t max_records = 0;
  int64_t max_bytes = 0;
  absl::Duration linger;

  // For the reference.
  std::string Describe() const {
    return absl::StrCat("By default `batch.max_records` is `", max_records,
                        "`, `batch.max_bytes` is `", max_bytes >> 20,
                        "MiB` and `batch.linger` is `", absl::FormatDuration(linger), "`.\n");
  }
};

// What a sink is told about its connector.
struct SinkContext {
  LedgerConfig ledger;
  Log log;
  std::vector<std::string> id_fields;  // Fields of the value that may be there only for dedup.
  bool value_has_fields = true;
  bool is_replica = false;        // Values are rows of a source table, and keys their primary keys.
  bool bytes_are_hex = false;     // Inside JSON strings.
  UnavailableMarker unavailable;  // The decoder has left it out of the value's own fields only.
  kafka::Properties kafka;        // The source's.
  // Why the sink must not write to this topic of the source's cluster; empty if it may.
  std::function<std::string(const std::string&)> objection_to_topic = [](const std::string&) {
    return "";
  };
  bool only_checking = false;  // No claim will follow, so Check should find what one would.
};

// A sink's parsed config.
struct SinkConfig {
  std::function<std::unique_ptr<Sink>(const SinkContext&)> make;
  BatchLimits batch;  // What suits this sink, unless the connector says otherwise.
  // What a DBA runs to make the ledger; unset or empty where there is nothing to make.
  std::function<std::string(const LedgerConfig&)> ledger_sql;
  bool has_standalone_ledger = false;  // So ledger.type and ledger.url apply.
  // By key: what is wrong with the config, unless the connector is_replica.
  std::vector<std::pair<std::string, std::string>> problems_unless_replica;
  bool forwards_records = false;  // To a receiver that reads them, and not into fields.
  SuccessionRule succession;      // Unset if the sink applies every record that it does not reject.
};

// A kind of sink, as the worker registers it.
struct SinkType {
  std::string name;
  config::Type<SinkConfig> config;  // Of the whole object, "type" included.
  std::string reference;            // Markdown.
  std::vector<config::Key> keys;
};

// A sink type whose keys are declared once, and that `configure` makes sinks from.
template <typename Config>
SinkType MakeSinkType(
    std::string name,
    const std::type_identity_t<std::function<void(config::Options&, Config&)>>& declare,
    const std::type_identity_t<std::function<void(const config::Options&, Config&)>>& check,
    std::type_identity_t<std::function<SinkConfig(const std::shared_ptr<const Config>&)>>
        configure) {
  const config::Type<Config> object = config::ObjectOf<Config>("object", declare, check);
  const auto parse = [object, configure](const config::Field& field) {
    return object.parse(field).transform([&](Config&& parsed) {
      return configure(std::make_shared<const Config>(std::move(parsed)));
    });
  };
  Config scratch;
  config::Options described;
  declare(described, scratch);
  return {std::move(name),
          {object.shape, parse},
          absl::StrCat(described.Markdown(), "\n",
                       configure(std::make_shared<const Config>()).batch.Describe()),
          described.Describe()};
}

}  // namespace oncesink
