#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "clients/redis/settings.h"
#include "config/options.h"
#include "record/filter.h"
#include "record/template.h"

namespace oncesink::redis_sink {

enum class Verb {
  kSet,
  kHset,
  kXadd,
  kRpush,
  kSadd,
  kZadd,
  kIncrby,
  kHincrby,
  kIncrbyfloat,
  kHincrbyfloat,
  kZincrby,
  kJsonSet
};

// Returns the command's name in Redis.
std::string_view NameOf(Verb verb);

// One thing that a record does.
struct CommandConfig {
  Verb verb = Verb::kSet;
  Template key;
  std::optional<Template> value;
  bool value_is_object = false;  // It is written as one, and so has fields.
  std::optional<Template> field;
  std::optional<Template> score;
  std::optional<Template> ttl;
  std::optional<std::string> version;
  std::optional<bool> ignores_tombstones;
  int64_t maxlen = 0;  // It is 0 for no cap.
  bool is_maxlen_approximate = false;
  Filter filter;

  bool counts_wholes() const { return verb == Verb::kIncrby || verb == Verb::kHincrby; }
  bool counts_floats() const { return verb == Verb::kIncrbyfloat || verb == Verb::kHincrbyfloat; }
  bool is_counter() const { return counts_wholes() || counts_floats(); }
  bool counts_in_hash() const { return verb == Verb::kHincrby || verb == Verb::kHincrbyfloat; }
  bool has_score() const { return verb == Verb::kZadd || verb == Verb::kZincrby; }
  bool has_members() const { return verb == Verb::kSadd || has_score(); }
  bool Takes(const Record& record) const {
    return (!record.is_tombstone() || deletes()) && filter.Passes(record);
  }
  bool deletes() const {
    return !ignores_tombstones.value_or(verb != Verb::kSet && verb != Verb::kHset &&
                                        verb != Verb::kJsonSet);
  }
};

// The config's `sink` object.
struct Config {
  redis::Settings server;
  int64_t wait_replicas = 0;
  CommandConfig single;
  std::vector<CommandConfig> commands;  // Holds `single` if the file has no list.

  // Returns whether each of its commands in Redis is an INCRBY or HINCRBY.
  bool only_counts() const {
    return std::ranges::all_of(commands, [](const CommandConfig& c) {
      return c.counts_wholes() && !c.ttl && !c.deletes();
    });
  }
  // Only SET and UNLINK cannot fail, whatever their key holds.
  bool needs_script() const {
    return std::ranges::any_of(commands,
                               [](const CommandConfig& c) { return c.verb != Verb::kSet; });
  }
};

void DeclareConfig(config::Options& options, Config& config);
void CheckConfig(const config::Options& options, Config& config);

// Returns what a filled template means to Redis.
absl::StatusOr<int64_t> ParseTtlMs(std::string_view text);
absl::StatusOr<int64_t> ParseIncrement(std::string_view text);
absl::StatusOr<std::string_view> ParseScore(std::string_view text);

}  // namespace oncesink::redis_sink
