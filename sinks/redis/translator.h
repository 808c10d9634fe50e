#pragma once

#include <optional>
#include <string>

#include "clients/redis/commands.h"
#include "record/json.h"
#include "record/record.h"
#include "sinks/redis/config.h"

namespace oncesink::redis_sink {

// Not a command of Redis's: "IFNEWER key field version n" has the rehearsal skip the next n
// commands if the hash holds a higher version.
inline constexpr std::string_view kIfNewer = "IFNEWER";

// Turns records into commands whose arguments Redis is sure to take. One thread at a time uses it.
class Translator {
 public:
  Translator(const std::vector<CommandConfig>& configs, redis::Commands& out)
      : configs_(configs), out_(out) {}

  // Adds all of the record's commands, which may be none. Bad data adds none.
  absl::Status Add(const Record& record);

 private:
  absl::Status AddOne(const CommandConfig& config, const Record& record);
  absl::Status AddWrite(const CommandConfig& config, const Record& record, std::string_view key,
                        std::string_view ttl_ms);
  absl::Status AddHash(const CommandConfig& config, const Value& object, std::string_view key,
                       bool has_ttl);
  absl::Status AddEntry(const CommandConfig& config, const Value& object, std::string_view key);
  void BeginCommand(const CommandConfig& config, std::string_view key);
  void ExtendWithFields(const Value& object);
  absl::StatusOr<std::string_view> Render(std::string_view option, const Template& text,
                                          const Record& record);
  absl::StatusOr<Value> ObjectOf(const CommandConfig& config, const Record& record);
  absl::StatusOr<std::string_view> DocumentOf(const CommandConfig& config, const Record& record);
  absl::StatusOr<std::string_view> ValueOf(const CommandConfig& config, const Record& record);
  absl::StatusOr<std::string_view> TtlOf(const CommandConfig& config, const Record& record);

  const std::vector<CommandConfig>& configs_;
  redis::Commands& out_;
  std::string scratch_;
  std::optional<JsonParser> parser_;
};

// Does Sink::Preview.
absl::StatusOr<std::string> PreviewCommands(const Config& config, const Record& record);

}  // namespace oncesink::redis_sink
