#include "sinks/redis/redis.h"

#include <algorithm>
#include <atomic>

#include "base/text.h"
#include "clients/redis/server_info.h"
#include "idempotency/ledger/redis_ledger.h"
#include "idempotency/ledger/standalone_ledger.h"
#include "record/decimal.h"
#include "sinks/planned/plan.h"
#include "sinks/redis/cluster_sink.h"
#include "sinks/redis/config.h"
#include "sinks/redis/encoded_step.h"
#include "sinks/redis/read_back.h"
#include "sinks/redis/rehearsal.h"
#include "sinks/redis/rights.h"
#include "sinks/redis/translator.h"

namespace oncesink::redis_sink {
namespace {

constexpr BatchLimits kBatch = {
    .max_records = 20'000, .max_bytes = 16 << 20, .linger = absl::Milliseconds(2)};

// A step takes Redis a few milliseconds. At a distance it grows with the round trip, or the worker
// would mostly wait.
constexpr absl::Duration kRoundTripPerScale = absl::Microseconds(500);
constexpr int64_t kLargestScale = 10;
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
    RETURN_IF_ERROR(CheckRights(redis_, *config_, ledger_.SampleCommands(), topics, notes));
    return notes;
  }

  Ledger& ledger() override { return ledger_; }

  absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& batch,
                                                  const Verdicts& judged) override {
    auto step = std::make_unique<EncodedStep>(judged, scale_);
    step->sums = config_->only_counts() && !had_objections_;
    step->Fill(*config_, batch);
    return step;
  }

  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) override {
    auto& step = static_cast<EncodedStep&>(encoded);
    absl::StatusOr<LedgerUpdate> update =
        config_->needs_script() ? CommitByScript(batch, step) : CommitByTransaction(batch, step);
    if (update.status().message().contains("NOPERM"))
      return NameDenied(batch, step, update.status());
    RETURN_IF_ERROR(update.status());
    RETURN_IF_ERROR(ledger_.AwaitReplicas());
    scale_ = std::clamp<int64_t>(redis_.round_trip() / kRoundTripPerScale, 1, kLargestScale);
    return Committed{std::move(step.verdicts), *std::move(update)};
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) override {
    return PreviewCommands(*config_, record);
  }

  void Interrupt() override { redis_.Interrupt(); }

 private:
  // These two return the update that they have stored.
  absl::StatusOr<LedgerUpdate> CommitByTransaction(const Batch& batch, const EncodedStep& step) {
    std::vector<redis::Command> data(step.merged.size());
    for (size_t i = 0; i < data.size(); ++i) data[i] = step.merged[i];
    LedgerUpdate update = UpdateFor(batch, step.verdicts);
    RETURN_IF_ERROR(ledger_.StepFor(batch.lease, update).RunTransaction(redis_, data));
    return update;
  }

  absl::StatusOr<LedgerUpdate> CommitByScript(const Batch& batch, EncodedStep& step) {
    for (int round = 1;; ++round) {
      LedgerUpdate update = UpdateFor(batch, step.verdicts);
      ASSIGN_OR_RETURN(const std::vector<redis::Reply> objections,
                       ledger_.StepFor(batch.lease, update)
                           .RunScript(redis_, {kRehearsal, step.keys, step.arguments}));
      if (objections.empty()) {
        had_objections_ = round > 1;
        return update;
      }
      if (!std::exchange(step.sums, false))
        RejectObjected(objections, /*only_first=*/round >= kFullRehearsals, step);
      step.Fill(*config_, batch);
    }
  }

  static void RejectObjected(absl::Span<const redis::Reply> objections, bool only_first,
                             EncodedStep& step) {
    Verdicts& verdicts = step.verdicts;
    for (const redis::Reply& objection : objections) {
      const size_t index = step.writes.at(objection.items.at(0).number).index;
      if (only_first && index + 1 < verdicts.size()) verdicts.EndBefore(index + 1);
      // A copy that takes this record's place was not in the rehearsal, so the rest may be wrong.
      const bool is_last = only_first || verdicts.RejectAffectsLater(index);
      verdicts.Reject(index, objection.items.at(1).text);
      if (is_last) return;
    }
  }

  // Redis does not say which key it refused, and the operator needs to know what to grant or skip.
  absl::Status NameDenied(const Batch& batch, const EncodedStep& step,
                          const absl::Status& refusal) {
    const absl::StatusOr<std::vector<size_t>> denied = FindDenied(redis_, step.commands);
    if (!denied.ok() || denied->empty()) return refusal;
    const redis::Command command = step.commands[denied->front()];
    const EncodedStep::Write& write = *std::ranges::upper_bound(step.writes, denied->front(), {},
                                                                &EncodedStep::Write::end_command);
    return Unavailable(refusal.message(), ": record ", batch.record(write.index).place(), " needs ",
                       command[0], " on ", Quoted(command[1]));
  }

  const std::shared_ptr<const Config> config_;
  redis::Connection redis_;
  RedisLedger ledger_;
  // The last commit leaves these two for Encode.
  std::atomic<size_t> scale_ = 1;
  std::atomic<bool> had_objections_ = false;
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
  SinkConfig sink = {.make =
                         [config](const SinkContext& context) {
                           return std::make_unique<RedisSink>(config, context);
                         },
                     .read_back = std::bind_front(MakeReadBack, config),
                     .batch = kBatch,
                     .succession =
                         [config](const Record& earlier, const Record& later) {
                           return SuccessionOf(*config, earlier, later);
                         }};
  if (config->server.is_cluster) {
    sink.make = std::bind_front(MakeClusterSink, config);
    sink.ledger_sql = StandaloneLedgerSql;
    sink.has_standalone_ledger = true;
    sink.unfinished = planned::ListPlanned;
  }
  return sink;
}

}  // namespace

SinkType Type() { return MakeSinkType<Config>("redis", DeclareConfig, CheckConfig, Configure); }

}  // namespace oncesink::redis_sink
