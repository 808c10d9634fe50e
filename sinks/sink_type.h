// How a config names a sink, and makes one.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "config/options.h"
#include "sinks/context.h"
#include "sinks/events.h"
#include "sinks/read_back.h"
#include "sinks/sink.h"

namespace oncesink {

// How large a batch may grow, and how long its first record may wait for others.
struct BatchLimits {
  int64_t max_records = 0;
  int64_t max_bytes = 0;
  absl::Duration linger;

  // Returns the defaults as the reference gives them.
  std::string Describe() const {
    return absl::StrCat("By default `batch.max_records` is `", max_records,
                        "`, `batch.max_bytes` is `", max_bytes >> 20,
                        "MiB` and `batch.linger` is `", absl::FormatDuration(linger), "`.\n");
  }
};

// A sink's parsed config.
struct SinkConfig {
  std::function<std::unique_ptr<Sink>(const SinkContext&)> make;
  // It is unset if only the ledger can be read back.
  std::function<std::unique_ptr<ReadBack>(const SinkContext&)> read_back;
  BatchLimits batch;  // What suits this sink, unless the connector says otherwise.
  // What a DBA runs to make the ledger; unset or empty where there is nothing to make.
  std::function<std::string(const LedgerConfig&)> ledger_sql;
  bool has_standalone_ledger = false;  // So ledger.type and ledger.url apply.
  // By key: what is wrong with the config, unless the connector is_replica.
  std::vector<std::pair<std::string, std::string>> problems_unless_replica;
  bool forwards_records = false;  // To a receiver that reads them, and not into fields.
  // Several of these sinks may have a transaction open at once, and it helps. See Sink::WriteAhead.
  bool writes_side_by_side = false;
  // Its commits are stored only by Sink::Flush, which batch.linger times.
  bool stages = false;
  SuccessionRule succession;  // Unset if the sink applies every record that it does not reject.
  ListUnfinished unfinished;  // Unset if the sink can roll back.
  std::shared_ptr<const SinkEvents> events;  // It is null if the sink counts none.
};

// A kind of sink, as the worker registers it.
struct SinkType {
  std::string name;
  config::Type<SinkConfig> config;  // Of the whole object, "type" included.
  std::string reference;            // Markdown.
  std::vector<config::Key> keys;
};

// Returns a sink type whose keys are declared once, and that `configure` makes sinks from.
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
