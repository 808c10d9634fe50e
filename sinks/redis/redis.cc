#include "sinks/redis/redis.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "clients/redis/server_info.h"
#include "idempotency/ledger/redis_ledger.h"
#include "record/decimal.h"
#include "sinks/redis/config.h"
#include "sinks/redis/rehearsal.h"
#include "sinks/redis/rights.h"
#include "sinks/redis/translator.h"

namespace oncesink::redis_sink {
namespace {

constexpr BatchLimits kBatch = {
    .max_records = 2000, .max_bytes = 8 << 20, .linger = absl::Milliseconds(2)};

// Redis serves nobody else during a step, so a step ends at about this much work.
constexpr size_t kWordsPerTransaction = 6000;
constexpr size_t kWordsPerScript = 1200;
constexpr size_t kWordsPerLetter = 8;
constexpr size_t kBytesPerStep = 1 << 20;

// Each objection may uncover another. After this many rounds, the step ends at the first.
constexpr int kFullRehearsals = 3;

class RedisSink final : public Sink {
 public:
  RedisSink(std::shared_ptr<const Config> config, const SinkContext& context)
      : config_(std::move(config)),
        redis_(config_->server),
        ledger_(redis_, context.ledger, config_->wait_replicas) {}

  absl::StatusOr<std::vector<std::string>> Check(absl::Span<const std::string> topics) override {
    ASSIGN_OR_RETURN(std::vector<std::string> notes,
                     redis::Inspect(redis_, config_->wait_replicas));
    RETURN_IF_ERROR(CheckRights(redis_, *config_, ledger_, topics, notes));
    return notes;
  }

  Ledger& ledger() override { return ledger_; }

  absl::Status Commit(const Lease& lease, Batch& batch) override {
    const absl::Status status =
        config_->needs_script() ? CommitByScript(lease, batch) : CommitByTransaction(lease, batch);
    if (status.message().contains("NOPERM")) return NameDenied(batch, status);
    RETURN_IF_ERROR(status);
    return ledger_.AwaitReplicas();
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) override {
    commands_.Clear();
    RETURN_IF_ERROR(Translator(config_->commands, commands_).Add(record));
    std::vector<std::string> lines;
    for (size_t i = 0; i < commands_.size(); ++i) {
      const redis::Command command = commands_[i];
      lines.push_back(command[0] == kIfNewer ? absl::StrCat("unless ", command[1], " has a higher ",
                                                            command[2], " than ", command[3], ":")
                                             : absl::StrJoin(command, " "));
    }
    return absl::StrJoin(lines, "\n");
  }

  void Interrupt() override { redis_.Interrupt(); }

 private:
  // A record and its commands.
  struct Write {
    size_t index;
    size_t first_command;
    size_t end_command;
  };

  // Fills commands_ and writes_, and ends the batch where the step is full.
  void Translate(Batch& batch, size_t max_words) {
    commands_.Clear();
    writes_.clear();
    Translator translator(config_->commands, commands_);
    size_t letters = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (commands_.word_count() + letters * kWordsPerLetter >= max_words || bytes >= kBytesPerStep)
        return batch.Truncate(i);
      batch.PrefetchAfter(i);
      const Record& record = batch.record(i);
      if (batch.is_write(i)) {
        const size_t first = commands_.size();
        if (const absl::Status status = translator.Add(record); !status.ok()) {
          batch.Reject(i, status.message());
        } else if (commands_.size() == first) {
          batch.Ignore(i);
        } else {
          writes_.push_back({i, first, commands_.size()});
        }
      }
      if (batch.verdict(i) == Verdict::kRejected) ++letters;
      if (batch.verdict(i) == Verdict::kRejected || batch.is_write(i))
        bytes += record.value_bytes.value_or("").size();
    }
  }

  absl::Status CommitByTransaction(const Lease& lease, Batch& batch) {
    Translate(batch, kWordsPerTransaction);
    // Plain SETs in a row become one MSET, which takes Redis half the time.
    merged_.Clear();
    bool merging = false;
    for (size_t i = 0; i < commands_.size(); ++i) {
      const redis::Command command = commands_[i];
      const bool plain = command[0] == "SET" && command.size() == 3;
      if (!plain || !merging) merged_.Add({plain ? "MSET" : command[0]});
      for (const std::string_view word : command.subspan(1)) merged_.Extend(word);
      merging = plain;
    }
    std::vector<redis::Command> data(merged_.size());
    for (size_t i = 0; i < data.size(); ++i) data[i] = merged_[i];
    return ledger_.StepFor(lease, batch.Update()).RunTransaction(redis_, data);
  }

  absl::Status CommitByScript(const Lease& lease, Batch& batch) {
    for (int round = 1;; ++round) {
      Translate(batch, kWordsPerScript);
      ASSIGN_OR_RETURN(const std::vector<redis::Reply> objections, RunScript(lease, batch));
      if (objections.empty()) return absl::OkStatus();
      for (const redis::Reply& objection : objections) {
        const size_t index = writes_.at(objection.items.at(0).number).index;
        if (round >= kFullRehearsals) batch.Truncate(index + 1);
        // A copy that takes this record's place was not in the rehearsal, so the rest may be wrong.
        const bool last = round >= kFullRehearsals || batch.RejectAffectsLater(index);
        batch.Reject(index, objection.items.at(1).text);
        if (last) break;
      }
    }
  }

  absl::StatusOr<std::vector<redis::Reply>> RunScript(const Lease& lease, Batch& batch) {
    std::vector<std::string_view> keys;
    std::vector<std::string_view> arguments;
    const auto add_count = [&](size_t count) {
      arguments.push_back(commands_.Keep(absl::AlphaNum(count).Piece()));
    };
    add_count(writes_.size());
    for (const Write& write : writes_) {
      arguments.push_back(commands_.Keep(batch.record(write.index).place()));
      add_count(write.end_command - write.first_command);
      for (size_t i = write.first_command; i < write.end_command; ++i) {
        keys.push_back(commands_[i][1]);
        add_count(commands_[i].size());
        arguments.append_range(commands_[i]);
      }
    }
    return ledger_.StepFor(lease, batch.Update()).RunScript(redis_, {kRehearsal, keys, arguments});
  }

  // Redis does not say which key it refused, and the operator needs to know what to grant or skip.
  absl::Status NameDenied(const Batch& batch, const absl::Status& refusal) {
    const absl::StatusOr<std::vector<size_t>> denied = FindDenied(redis_, commands_);
    if (!denied.ok() || denied->empty()) return refusal;
    const redis::Command command = commands_[denied->front()];
    const Write& write =
        *std::ranges::upper_bound(writes_, denied->front(), {}, &Write::end_command);
    return Unavailable(refusal.message(), ": record ", batch.record(write.index).place(), " needs ",
                       command[0], " on ", Quoted(command[1]));
  }

  const std::shared_ptr<const Config> config_;
  redis::Connection redis_;
  RedisLedger ledger_;
  // Of the step at hand, and kept for their memory.
  redis::Commands commands_;
  redis::Commands merged_;
  std::vector<Write> writes_;
};

bool HasNoLowerVersion(const Record& later, const Record& earlier, std::string_view field) {
  const std::optional<Decimal> high = Decimal::Parse(later.value.Field(field).text());
  const std::optional<Decimal> low = Decimal::Parse(earlier.value.Field(field).text());
  return high && low && *high >= *low;
}

Succession SuccessionOf(const Config& config, const Record& earlier, const Record& later) {
  bool has_effect = false;
  bool replaces = true;
  for (const CommandConfig& command : config.commands) {
    const bool takes_later = command.Takes(later);
    has_effect |= takes_later;
    if (!command.Takes(earlier)) continue;
    // With a template for the value, the version is not where it is looked for here.
    replaces &=
        takes_later && (!command.version || later.is_tombstone() ||
                        (!command.value && HasNoLowerVersion(later, earlier, *command.version)));
  }
  if (!has_effect) return Succession::kHasNoEffect;
  return replaces ? Succession::kReplaces : Succession::kFollows;
}

SinkConfig Configure(const std::shared_ptr<const Config>& config) {
  return {.make =
              [config](const SinkContext& context) {
                return std::make_unique<RedisSink>(config, context);
              },
          .batch = kBatch,
          .succession = [config](
                            const Record& earlier,
                            const Record& later) { return SuccessionOf(*config, earlier, later); }};
}

}  // namespace

SinkType Type() { return MakeSinkType<Config>("redis", DeclareConfig, CheckConfig, Configure); }

}  // namespace oncesink::redis_sink
