#include "sinks/lake/sink.h"

#include "clients/parquet/loader.h"
#include "sinks/lake/new_layout.h"
#include "sinks/lake/open_files.h"
#include "sinks/lake/read_back.h"
#include "sinks/lake/table_ledger.h"
#include "sinks/table/findings.h"
#include "sinks/table/succession.h"

namespace oncesink::lake {
namespace {

// A commit takes many of these, so they need be no larger than keeps the processor busy.
constexpr BatchLimits kBatchOfRows = {
    .max_records = 20'000, .max_bytes = 16 << 20, .linger = absl::Seconds(60)};
// The IDs and dead letters of one commit are held in memory.
constexpr size_t kMostStagedLedger = 32 << 20;
constexpr int kMostAlterations = 10;

struct EncodedBatch final : Encoded {
  explicit EncodedBatch(const Verdicts& from_judge) : Encoded(from_judge), judged(from_judge) {}

  const Verdicts judged;
  std::shared_ptr<const Binding> binding;  // It is null if the table was not known yet.
  EncodedRows rows;
  table::MisleadingKeys misleading_keys;
  std::vector<std::string> warnings;
};

class LakeSink final : public Sink {
 public:
  LakeSink(std::shared_ptr<const Config> config, SinkContext context, const OpenTable& open,
           std::shared_ptr<table::Findings> findings)
      : config_(std::move(config)),
        context_(std::move(context)),
        findings_(std::move(findings)),
        table_(open(context_)),
        ledger_(*table_, *config_, context_, [this] { files_.reset(); }) {}

  absl::StatusOr<std::vector<std::string>> Check(
      absl::Span<const std::string> /*topics*/) override {
    RETURN_IF_ERROR(ledger_.Refresh());
    if (ledger_.head() == nullptr && config_->table.create)
      return std::vector{
          absl::StrCat("table ", table_->name(),
                       " will be created, which will show whether its files can be written")};
    RETURN_IF_ERROR(Bind());
    // An Iceberg table with no ledger has not needed its storage yet.
    RETURN_IF_ERROR(table_->storage().List(ledger_.head()->ledger_folder, "none").status());
    std::vector<std::string> notes = table_->Remarks();
    if (context_.is_replica && !context_.keeps_history && !config_->upserts())
      notes.emplace_back(
          "the sink appends, so an update adds a row and a delete is ignored; keep the history of "
          "changes, or in Iceberg set sink.mode to upsert");
    return notes;
  }

  Ledger& ledger() override { return ledger_; }

  absl::StatusOr<std::unique_ptr<Encoded>> Encode(const Batch& batch,
                                                  const Verdicts& judged) override {
    auto encoded = std::make_unique<EncodedBatch>(judged);
    EncodeFor(binding(), batch, *encoded);
    encoded->is_foreseeable = !MayChange(*encoded);
    return encoded;
  }

  absl::StatusOr<Committed> Commit(const Batch& batch, Encoded& encoded) override {
    absl::StatusOr<Committed> committed = StageBatch(batch, dynamic_cast<EncodedBatch&>(encoded));
    if (committed.ok()) return committed;
    return ledger_.Abandon(committed.status());
  }

  absl::Status Stage(const Lease& lease, const LedgerUpdate& update) override {
    return ledger_.Stage(lease, update);
  }

  absl::Status Flush() override {
    if (!files_) return ledger_.Flush(nullptr, {});
    const std::shared_ptr<const Layout> layout = files_->binding().layout;
    const absl::StatusOr<std::vector<DataFile>> files = std::move(*files_).Finish();
    files_.reset();
    return files.ok() ? ledger_.Flush(layout.get(), *files) : ledger_.Abandon(files.status());
  }

  absl::StatusOr<std::string> Preview(const Record& record, const Position& /*position*/) override {
    if (binding() == nullptr) {
      RETURN_IF_ERROR(ledger_.Refresh());
      const bool is_to_be_made = ledger_.head() == nullptr && config_->table.create;
      RETURN_IF_ERROR(is_to_be_made ? BindTo(std::make_shared<Layout>()) : Bind());
    }
    std::shared_ptr<const Binding> own = binding();
    std::string text;
    ASSIGN_OR_RETURN(const std::optional<Layout> wanted, LayoutFor(*own, {&record}));
    if (wanted) {
      text = absl::StrCat("add ", DescribeChange(*own->layout, *wanted), "\nand then ");
      ASSIGN_OR_RETURN(own, Binding::Make(*config_, context_, table_->name(),
                                          std::make_shared<Layout>(*wanted)));
    }
    Encoder encoder(*own, context_, previewed_keys_);
    if (encoder.Ignores(record)) return "";
    EncodedRows unused;
    RETURN_IF_ERROR(encoder.Append(record, unused));
    Warn(encoder.TakeWarnings());
    return text + encoder.Preview(record);
  }

  void Interrupt() override { table_->Interrupt(); }

 private:
  std::shared_ptr<const Binding> binding() const {
    const absl::MutexLock lock(mutex_);
    return binding_;
  }

  absl::Status BindTo(const std::shared_ptr<const Layout>& layout) {
    if (const auto known = binding(); known != nullptr && *known->layout == *layout)
      return absl::OkStatus();
    ASSIGN_OR_RETURN(std::shared_ptr<const Binding> fresh,
                     Binding::Make(*config_, context_, table_->name(), layout));
    const absl::MutexLock lock(mutex_);
    binding_ = std::move(fresh);
    return absl::OkStatus();
  }

  // Follows the table as the ledger has last read it.
  absl::Status Bind() {
    RETURN_IF_ERROR(ledger_.CheckTakesRows());
    return BindTo(ledger_.head()->layout);
  }

  void EncodeFor(std::shared_ptr<const Binding> own, const Batch& batch, EncodedBatch& out) const {
    out.binding = std::move(own);
    if (out.binding == nullptr) return;
    out.verdicts = out.judged;
    out.misleading_keys = findings_->misleading_keys();
    Encoder encoder(*out.binding, context_, out.misleading_keys);
    out.rows = encoder.Encode(batch, out.verdicts);
    out.warnings = encoder.TakeWarnings();
  }

  // Returns whether a look at the table, or a change of it, may lead to other verdicts. A flush
  // checks the layout too, but that is too late for a halt.
  bool MayChange(const EncodedBatch& encoded) const {
    if (encoded.binding == nullptr || !encoded.binding->has_columns() ||
        !encoded.verdicts.halt().ok())
      return true;
    if (config_->table.on_unknown_field != table::OnUnknownField::kAddColumn) return false;
    return std::ranges::any_of(std::views::iota(size_t{0}, encoded.verdicts.size()), [&](size_t i) {
      return encoded.verdicts[i] == Verdict::kRejected && encoded.judged[i] != Verdict::kRejected;
    });
  }

  // Returns the writes, and the copies that have taken the place of a rejected one.
  static std::vector<const Record*> RecordsTried(const Batch& batch, const EncodedBatch& encoded) {
    std::vector<const Record*> records;
    for (size_t i = 0; i < encoded.judged.size(); ++i) {
      if (encoded.judged.is_write(i) || encoded.verdicts[i] != encoded.judged[i])
        records.push_back(&batch.record(i));
    }
    return records;
  }

  // Encodes the batch for the table as it is now, after giving that the columns which it needs.
  absl::Status FollowTable(const Batch& batch, EncodedBatch& encoded) {
    for (int round = 0; round < kMostAlterations; ++round) {
      RETURN_IF_ERROR(ledger_.Refresh());
      RETURN_IF_ERROR(Bind());
      if (encoded.binding != binding()) EncodeFor(binding(), batch, encoded);
      if (!MayChange(encoded)) return absl::OkStatus();
      ASSIGN_OR_RETURN(const std::optional<Layout> wanted,
                       LayoutFor(*encoded.binding, RecordsTried(batch, encoded)));
      if (!wanted) return absl::OkStatus();
      if (files_) {
        // They have been encoded without the new columns.
        RETURN_IF_ERROR(Flush());
        continue;
      }
      context_.log.Info("adds to table ", table_->name(), " ",
                        DescribeChange(*encoded.binding->layout, *wanted));
      RETURN_IF_ERROR(table_->Alter(*wanted));
    }
    return Unavailable("other writers keep table ", table_->name(), " from being altered");
  }

  absl::StatusOr<Committed> StageBatch(const Batch& batch, EncodedBatch& encoded) {
    if (!files_ || MayChange(encoded)) RETURN_IF_ERROR(FollowTable(batch, encoded));
    if (encoded.binding != binding()) EncodeFor(binding(), batch, encoded);
    // That fails, and says why.
    if (files_ && &files_->binding() != encoded.binding.get()) RETURN_IF_ERROR(Flush());

    LedgerUpdate update = UpdateFor(batch, encoded.verdicts);
    if (!update.moves.empty()) {
      RETURN_IF_ERROR(ledger_.Stage(batch.lease, update));
      if (!files_) {
        ASSIGN_OR_RETURN(const parquet::Module* module, parquet::LoadModule());
        files_.emplace(encoded.binding, *module, table_->storage(), ledger_.head()->data_folder,
                       ledger_.commit_name());
      }
      RETURN_IF_ERROR(files_->Add(std::move(encoded.rows)));
    }
    findings_->Add(encoded.misleading_keys);
    Warn(encoded.warnings);
    return Committed{.verdicts = std::move(encoded.verdicts),
                     .update = std::move(update),
                     .wants_flush = files_ && (files_->is_full() ||
                                               ledger_.staged_bytes() >= kMostStagedLedger)};
  }

  void Warn(const std::vector<std::string>& warnings) const {
    for (const std::string& warning : warnings) {
      if (findings_->IsNews(warning)) context_.log.Warning(warning);
    }
  }

  const std::shared_ptr<const Config> config_;
  const SinkContext context_;
  const std::shared_ptr<table::Findings> findings_;
  const std::unique_ptr<Table> table_;
  TableLedger ledger_;
  std::optional<OpenFiles> files_;  // It is set while batches are staged.
  table::MisleadingKeys previewed_keys_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<const Binding> binding_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

SinkConfig Configure(const std::shared_ptr<const Config>& config, const OpenTable& open) {
  SinkConfig sink = {.batch = kBatchOfRows, .stages = true};
  sink.make = [config, open,
               findings = std::make_shared<table::SharedFindings>()](const SinkContext& context) {
    return std::make_unique<LakeSink>(config, context, open, findings->Get());
  };
  if (!config->upserts()) {
    sink.read_back = [config, open](const SinkContext& context) {
      return MakeReadBack(config, context, open);
    };
  }
  sink.succession = [config](const Record& earlier, const Record& later) {
    return table::SuccessionOf(config->table, earlier, later);
  };
  if (config->table.lacks_key_to_create())
    sink.problems_unless_replica = {{"key", "is required with create and mode upsert"}};
  return sink;
}

}  // namespace oncesink::lake
