#include "sinks/kafka/read_back.h"

#include <map>

#include "idempotency/ledger/kafka_ledger.h"
#include "sinks/kafka/encoder.h"

namespace oncesink::kafka_sink {
namespace {

constexpr size_t kMostTopicsReadBack = 5000;
// It outlasts the default timeout of a dead worker's transaction.
constexpr absl::Duration kPatienceWithTransactions = absl::Seconds(30);

// A plain topic is a table with no key. A compacted one has a row for each key: its last record.
class KafkaReadBack final : public ReadBack {
 public:
  KafkaReadBack(std::shared_ptr<const Config> config, const SinkContext& context)
      : config_(std::move(config)),
        ledger_(config_->PropertiesBeside(context), context.ledger, context.log) {}

  LedgerView& ledger() override { return ledger_; }

  absl::Status Expect(absl::Span<const Record* const> records,
                      absl::Span<Expectation> expectations) override {
    RecordEncoder encoder(*config_);
    for (size_t i = 0; i < records.size(); ++i) {
      expectations[i].effects.clear();
      expectations[i].outcome = Expectation::Outcome::kRefused;
      const absl::StatusOr<kafka::Outgoing> out = encoder.Encode(*records[i]);
      if (!out.ok() || !config::CheckName(out->topic).ok()) continue;
      ASSIGN_OR_RETURN(const Destination* to, Find(out->topic));
      if (to->is_compacted && !out->key) continue;
      Describe(*to, *out);
      // The record has the timestamp of its source, or a later one.
      if (to->has_lost_records && to->settings.cleanup_policy.contains("delete"))
        effect_.lifetime_ms =
            std::max<int64_t>(absl::ToInt64Milliseconds(to->settings.retention), 1);
      effect_.Pack(expectations[i].effects);
      expectations[i].outcome = Expectation::Outcome::kWritten;
    }
    return absl::OkStatus();
  }

  absl::Status Scan(absl::Span<const std::string> /*topics*/, VisitRow visit) override {
    for (const auto& [name, destination] : destinations_)
      RETURN_IF_ERROR(ScanTopic(destination, visit));
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<LedgerState>> ReadAfterScan() override {
    return ledger_.ReadSettled();
  }
  absl::Span<const TableRules> tables() const override { return rules_; }
  void Interrupt() override { ledger_.Interrupt(); }

 private:
  struct Destination {
    uint32_t table = 0;
    kafka::TopicSettings settings;  // A topic that does not exist has no partitions.
    bool is_compacted = false;
    Offsets earliest;  // As it was when the topic was first looked at.
    bool has_lost_records = false;
  };

  absl::StatusOr<const Destination*> Find(std::string_view name) {
    if (const auto known = destinations_.find(name); known != destinations_.end())
      return &known->second;
    if (destinations_.size() == kMostTopicsReadBack)
      return NeedsOperator("the records name more than ", kMostTopicsReadBack, " topics");
    ASSIGN_OR_RETURN(kafka::Admin * admin, ledger_.admin());
    ASSIGN_OR_RETURN(const auto settings, admin->SettingsOf(std::string(name)));
    Destination made = {static_cast<uint32_t>(rules_.size()),
                        settings.value_or(kafka::TopicSettings{{std::string(name)}})};
    made.is_compacted = made.settings.cleanup_policy.contains("compact");
    ASSIGN_OR_RETURN(made.earliest, OffsetsOf(made, Edge::kEarliest));
    made.has_lost_records = std::ranges::any_of(
        made.earliest, [](const auto& entry) { return entry.second > NextOffset{0}; });
    rules_.push_back({.name = absl::StrCat("topic ", name),
                      .has_key = made.is_compacted,
                      .compared_columns = {0},
                      .doubt = made.settings.are_known ? "" : "the topic may be compacted"});
    return &destinations_.emplace(name, std::move(made)).first->second;
  }

  absl::StatusOr<Offsets> OffsetsOf(const Destination& destination, Edge edge) {
    std::vector<Partition> partitions;
    const Topic& topic = destination.settings.topic;
    partitions.reserve(topic.partitions);
    for (int32_t i = 0; i < topic.partitions; ++i) partitions.push_back({topic.name, i});
    if (partitions.empty()) return Offsets();
    ASSIGN_OR_RETURN(kafka::Admin * admin, ledger_.admin());
    return admin->OffsetsAt(partitions, edge);
  }

  void Describe(const Destination& to, const kafka::Outgoing& record) {
    effect_.Reset(to.is_compacted && !record.value ? Effect::Kind::kDelete : Effect::Kind::kPut,
                  to.table);
    if (to.is_compacted) effect_.key = RowKey(absl::StrCat(to.table, ":", record.key.value_or("")));
    scratch_.clear();
    for (const std::optional<std::string_view>& part : {record.key, record.value}) {
      scratch_ += part ? '1' : '0';
      AppendSized(part.value_or(""), scratch_);
    }
    scratch_ += PackHeaders(record.headers);
    effect_.cells.push_back({0, CellHash(scratch_)});
  }

  // A commit that the ledger shows may lie behind an open transaction here, so that is waited for.
  absl::Status ScanTopic(const Destination& destination, VisitRow visit) {
    ASSIGN_OR_RETURN(kafka::Admin * admin, ledger_.admin());
    ASSIGN_OR_RETURN(const Offsets ends, OffsetsOf(destination, Edge::kEnd));
    ASSIGN_OR_RETURN(const Offsets earliest, OffsetsOf(destination, Edge::kEarliest));
    std::vector<Header> headers;
    std::string label;
    for (const auto& [partition, end] : ends) {
      const auto take = [&](const kafka::Scanned& found) {
        kafka::ReadHeaders(*found.message, headers);
        Describe(destination, {.key = kafka::BytesOf(found.message->key, found.message->key_len),
                               .value = found.value,
                               .headers = headers});
        label = "record ";
        absl::StrAppend(&label, partition.index, ":", found.offset);
        return visit(effect_, label);
      };
      ASSIGN_OR_RETURN(
          const NextOffset reached,
          kafka::Scan(*admin, {partition, earliest.at(partition), end, kPatienceWithTransactions},
                      take));
      if (reached < end) return Unavailable("a transaction in ", partition, " is still open");
    }
    ASSIGN_OR_RETURN(const Offsets earliest_now, OffsetsOf(destination, Edge::kEarliest));
    if (!destination.has_lost_records && earliest_now != destination.earliest)
      rules_[destination.table].doubt = "records were deleted from the topic during the check";
    return absl::OkStatus();
  }

  const std::shared_ptr<const Config> config_;
  KafkaLedger ledger_;
  std::map<std::string, Destination, std::less<>> destinations_;
  std::vector<TableRules> rules_;
  Effect effect_;
  std::string scratch_;
};

}  // namespace

std::unique_ptr<ReadBack> MakeReadBack(std::shared_ptr<const Config> config,
                                       const SinkContext& context) {
  return std::make_unique<KafkaReadBack>(std::move(config), context);
}

}  // namespace oncesink::kafka_sink
