#include "sinks/redis/read_back.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "clients/redis/cluster.h"
#include "idempotency/ledger/redis_ledger.h"
#include "idempotency/ledger/standalone_ledger.h"
#include "record/decimal.h"
#include "sinks/redis/translator.h"

namespace oncesink::redis_sink {
namespace {

using redis::Reply;

// A key is a row of the first. Where the config names a `field`, each field is a row of the second.
enum RedisTable : uint8_t { kKeys, kFields };

constexpr size_t kMostFieldNames = 1000;
constexpr size_t kLongestKeyShown = 100;
// A record may have been written before its timestamp, if its producer's clock is fast.
constexpr absl::Duration kClockDoubt = absl::Minutes(5);

bool IsReadBack(const CommandConfig& command) {
  return command.verb == Verb::kSet || command.verb == Verb::kHset;
}

std::string PatternOf(const Template& key) {
  std::string pattern;
  for (const Template::Part& part : key.parts()) {
    pattern += absl::StrReplaceAll(
        part.text, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"]", "\\]"}});
    if (part.hole) pattern += '*';
  }
  return pattern;
}

std::string VersionOf(std::string_view text) {
  const std::optional<Decimal> number = Decimal::Parse(text);
  return number ? VersionOfNumber(number->negative, number->whole_digits(), number->digits) : "";
}

Fingerprint KeyOfField(std::string_view key, std::string_view field) {
  return RowKey(absl::StrCat("field ", key.size(), " ", key, field));
}

Fingerprint KeyOfKey(std::string_view key) { return RowKey(absl::StrCat("key ", key)); }

// Of cells with one column, the last counts.
void SortCells(std::vector<Effect::Cell>& cells) {
  std::ranges::reverse(cells);
  std::ranges::stable_sort(cells, {}, &Effect::Cell::column);
  cells.erase(std::ranges::unique(cells, {}, &Effect::Cell::column).begin(), cells.end());
}

class RedisReadBack final : public ReadBack {
 public:
  RedisReadBack(std::shared_ptr<const Config> config, const SinkContext& context)
      : config_(std::move(config)),
        server_(config_->server),
        cluster_(config_->server),
        own_ledger_(server_, context.ledger, /*wait_replicas=*/0),
        standalone_(config_->server.is_cluster
                        ? MakeStandaloneLedger(context.ledger, context.kafka, context.log)
                        : nullptr),
        rules_{{.name = "Redis"}, {.name = "Redis"}} {
    std::set<std::string> versions;
    for (const CommandConfig& command : config_->commands) {
      singles_.push_back({command});
      if (command.version) version_field_ = *versions.insert(*command.version).first;
      if (command.ttl) patterns_with_ttl_.insert(PatternOf(command.key));
      if (!IsReadBack(command)) continue;
      (command.field ? has_fields_ : has_keys_) = true;
      if (command.field && MayLoseFields(command))
        rules_[kFields].doubt = "another of the sink's commands may change the whole key";
    }
    if (versions.size() > 1) rules_[kKeys].doubt = "the sink's commands have several versions";
  }

  LedgerView& ledger() override {
    return standalone_ != nullptr ? standalone_->ledger() : own_ledger_;
  }

  absl::Status Expect(absl::Span<const Record* const> records,
                      absl::Span<Expectation> expectations) override {
    for (size_t i = 0; i < records.size(); ++i) {
      expectations[i].effects.clear();
      expectations[i].outcome = Describe(*records[i], expectations[i].effects);
    }
    return absl::OkStatus();
  }

  absl::Status Scan(absl::Span<const std::string> /*topics*/, VisitRow visit) override {
    return config_->server.is_cluster ? ScanCluster(visit) : ScanServer(server_, visit);
  }

  absl::Span<const TableRules> tables() const override { return rules_; }
  void Interrupt() override {
    server_.Interrupt();
    cluster_.Interrupt();
    if (standalone_ != nullptr) standalone_->Interrupt();
  }

 private:
  // A key that moves between nodes meanwhile may be seen on neither.
  absl::Status ScanCluster(VisitRow visit) {
    ASSIGN_OR_RETURN(const std::vector<redis::Connection*> nodes, cluster_.FindPrimaries());
    const std::vector<redis::Node> owners = cluster_.owners();
    for (redis::Connection* node : nodes) RETURN_IF_ERROR(ScanServer(*node, visit));
    bool is_moving = false;
    for (redis::Connection* node : nodes) {
      ASSIGN_OR_RETURN(const Reply view, node->Run({"CLUSTER", "NODES"}));
      is_moving |= view.text.contains("->-") || view.text.contains("-<-");
    }
    RETURN_IF_ERROR(cluster_.FindPrimaries().status());
    if (!is_moving && cluster_.owners() == owners) return absl::OkStatus();
    return Unavailable("slots have moved during the check; run it again once that has ended");
  }

  absl::Status ScanServer(redis::Connection& redis, VisitRow visit) {
    std::set<std::tuple<std::string, Verb, bool>> scanned;
    for (const CommandConfig& command : config_->commands) {
      const std::string pattern = PatternOf(command.key);
      if (!IsReadBack(command) ||
          !scanned.emplace(pattern, command.verb, command.field.has_value()).second)
        continue;
      std::string cursor = "0";
      do {
        ASSIGN_OR_RETURN(Reply page,
                         redis.Run({"SCAN", cursor, "MATCH", pattern, "COUNT", "500", "TYPE",
                                    command.verb == Verb::kSet ? "string" : "hash"}));
        cursor = page.items.at(0).text;
        std::vector<Reply>& keys = page.items.at(1).items;
        std::erase_if(keys, [](const Reply& key) { return RedisLedger::IsReserved(key.text); });
        RETURN_IF_ERROR(command.field ? ReadFields(redis, keys, visit)
                                      : ReadKeys(redis, command, keys, visit));
      } while (cursor != "0");
    }
    return absl::OkStatus();
  }

  bool MayLoseFields(const CommandConfig& command) const {
    return std::ranges::any_of(config_->commands, [&](const CommandConfig& other) {
      return &other != &command && (!other.field || other.ttl) &&
             PatternOf(other.key) == PatternOf(command.key);
    });
  }

  Expectation::Outcome Describe(const Record& record, std::string& effects) {
    using enum Expectation::Outcome;
    bool does_anything = false;
    bool is_read_back = false;
    for (const std::vector<CommandConfig>& single : singles_) {
      commands_.Clear();
      if (!Translator(single, commands_).Add(record).ok()) return kRefused;
      if (commands_.size() == 0) continue;
      does_anything = true;
      const CommandConfig& config = single[0];
      is_read_back |= IsReadBack(config);
      if (IsReadBack(config)) DescribeCommands(config, record, effects);
      const redis::Command first = commands_[0];
      if (has_keys_ && (config.field || !IsReadBack(config)))
        AddOpaque(kKeys, KeyOfKey(first[1]), effects);
      if (has_fields_ && config.counts_in_hash() && first.size() > 2)
        AddOpaque(kFields, KeyOfField(first[1], first[2]), effects);
    }
    if (!does_anything) return kIgnored;
    return is_read_back ? kWritten : kUnknown;
  }

  void AddOpaque(RedisTable table, const Fingerprint& key, std::string& effects) {
    effect_.Reset(Effect::Kind::kOpaque, table);
    effect_.key = key;
    effect_.Pack(effects);
  }

  void DescribeCommands(const CommandConfig& config, const Record& record, std::string& effects) {
    effect_.Reset(record.is_tombstone() ? Effect::Kind::kDelete : Effect::Kind::kPut,
                  config.field ? kFields : kKeys);
    const redis::Command first = commands_[0];
    effect_.key = config.field ? KeyOfField(first[1], first[2]) : KeyOfKey(first[1]);
    std::string_view ttl_ms;
    for (size_t i = 0; i < commands_.size() && !record.is_tombstone(); ++i) {
      const redis::Command command = commands_[i];
      if (command[0] == kIfNewer) {
        effect_.version = VersionOf(command[3]);
      } else if (command[0] == "PEXPIRE") {
        ttl_ms = command[2];
      } else if (command[0] == "SET") {
        effect_.cells.push_back({0, CellHash(command[2])});
        if (command.size() > 4) ttl_ms = command[4];
      } else if (config.field) {
        effect_.cells.push_back({0, CellHash(command[3])});
      } else {
        AddFields(command);
      }
    }
    SortCells(effect_.cells);
    DescribeExpiry(config, record, ttl_ms);
    // A hash goes with its last field.
    if (!record.is_tombstone() && std::ranges::none_of(effect_.cells, &Effect::Cell::hash)) {
      effect_.kind = Effect::Kind::kUpdate;
      effect_.may_expire = true;
    }
    effect_.Pack(effects);
  }

  void AddFields(redis::Command command) {
    const bool sets = command[0] == "HSET";
    for (size_t i = 2; i < command.size(); i += sets ? 2 : 1) {
      const uint64_t column = ColumnNamed(command[i]);
      effect_.cells.push_back({column, sets ? CellHash(command[i + 1]) : 0});
      auto& names = rules_[kKeys].column_names;
      if (names.size() < kMostFieldNames)
        names.try_emplace(column, command[i].substr(0, kLongestKeyShown));
    }
  }

  // A hash keeps the TTL that another record or command has given it.
  void DescribeExpiry(const CommandConfig& config, const Record& record, std::string_view ttl_ms) {
    effect_.may_expire = config.verb == Verb::kHset &&
                         (config.ttl ? config.ttl->has_holes()
                                     : !patterns_with_ttl_.empty() &&
                                           patterns_with_ttl_.contains(PatternOf(config.key)));
    int64_t ms = 0;
    if (!absl::SimpleAtoi(ttl_ms, &ms)) return;
    effect_.lifetime_ms = ms - absl::ToInt64Milliseconds(kClockDoubt);
    effect_.may_expire |= effect_.lifetime_ms <= 0 ||
                          absl::FromUnixMillis(record.timestamp_ms) > absl::Now() + kClockDoubt;
  }

  absl::Status ReadKeys(redis::Connection& redis, const CommandConfig& command,
                        absl::Span<const Reply> keys, VisitRow visit) {
    const bool is_string = command.verb == Verb::kSet;
    for (const Reply& key : keys) redis.Queue({is_string ? "GET" : "HGETALL", key.text});
    ASSIGN_OR_RETURN(const std::vector<Reply> values, redis.Flush());
    for (size_t i = 0; i < keys.size(); ++i) {
      const std::vector<Reply>& pairs = values[i].items;
      if (is_string ? values[i].is_nil : pairs.empty()) continue;
      effect_.Reset(Effect::Kind::kPut, kKeys);
      effect_.key = KeyOfKey(keys[i].text);
      if (is_string) effect_.cells.push_back({0, CellHash(values[i].text)});
      for (size_t at = 0; at + 1 < pairs.size(); at += 2) {
        effect_.cells.push_back({ColumnNamed(pairs[at].text), CellHash(pairs[at + 1].text)});
        if (pairs[at].text == version_field_) effect_.version = VersionOf(pairs[at + 1].text);
      }
      SortCells(effect_.cells);
      RETURN_IF_ERROR(visit(effect_, "key " + keys[i].text.substr(0, kLongestKeyShown)));
    }
    return absl::OkStatus();
  }

  // Such a hash may be huge, so it is read in pages.
  absl::Status ReadFields(redis::Connection& redis, absl::Span<const Reply> keys, VisitRow visit) {
    std::vector<std::pair<std::string_view, std::string>> cursors;
    for (const Reply& key : keys) cursors.emplace_back(key.text, "0");
    while (!cursors.empty()) {
      for (const auto& [key, cursor] : cursors) redis.Queue({"HSCAN", key, cursor, "COUNT", "200"});
      ASSIGN_OR_RETURN(const std::vector<Reply> pages, redis.Flush());
      for (size_t i = 0; i < pages.size(); ++i) {
        auto& [key, cursor] = cursors[i];
        cursor = pages[i].items.at(0).text;
        const std::vector<Reply>& pairs = pages[i].items.at(1).items;
        for (size_t at = 0; at + 1 < pairs.size(); at += 2) {
          effect_.Reset(Effect::Kind::kPut, kFields);
          effect_.key = KeyOfField(key, pairs[at].text);
          effect_.cells.push_back({0, CellHash(pairs[at + 1].text)});
          RETURN_IF_ERROR(
              visit(effect_, absl::StrCat("key ", key.substr(0, kLongestKeyShown), ", field ",
                                          pairs[at].text.substr(0, kLongestKeyShown))));
        }
      }
      std::erase_if(cursors, [](const auto& entry) { return entry.second == "0"; });
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<const Config> config_;
  redis::Connection server_;  // Only one of these two is used, and one of the next two.
  redis::Cluster cluster_;
  RedisLedger own_ledger_;
  const std::unique_ptr<StandaloneLedger> standalone_;
  std::vector<TableRules> rules_;
  std::vector<std::vector<CommandConfig>> singles_;  // Each has one of the config's commands.
  std::optional<std::string> version_field_;
  std::set<std::string> patterns_with_ttl_;
  bool has_keys_ = false;
  bool has_fields_ = false;
  redis::Commands commands_;
  Effect effect_;
};

}  // namespace

std::unique_ptr<ReadBack> MakeReadBack(std::shared_ptr<const Config> config,
                                       const SinkContext& context) {
  return std::make_unique<RedisReadBack>(std::move(config), context);
}

}  // namespace oncesink::redis_sink
