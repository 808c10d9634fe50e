#include "sinks/delta/table.h"

#include "clients/url.h"
#include "sinks/delta/checkpoint.h"
#include "sinks/delta/history.h"
#include "sinks/delta/schema.h"
#include "sinks/lake/json.h"

namespace oncesink::delta_sink {
namespace {

using lake::JsonObject;
using lake::TextIn;

constexpr int64_t kDefaultCheckpointInterval = 10;

JsonObject CommitInfo(std::string_view operation) {
  return JsonObject()
      .Number("timestamp", absl::ToUnixMillis(absl::Now()))
      .Text("operation", operation)
      .Text("engineInfo", "oncesink");
}

std::string LineOf(std::string_view kind, const JsonObject& action) {
  return JsonObject().Json(kind, action.text()).text() + "\n";
}

// The state's ID is the version of a txn action, which every writer's checkpoints keep.
class DeltaTable final : public lake::Table {
 public:
  DeltaTable(std::shared_ptr<const Config> config, const SinkContext& context)
      : config_(std::move(config)),
        ledger_name_(lake::LedgerName(context)),
        application_("oncesink." + ledger_name_),
        messages_(context.log),
        storage_(config_->shared.s3, context.aws, config_->path.starts_with('/')),
        log_(storage_, config_->path),
        // VACUUM spares a folder whose name begins with an underscore.
        head_{.ledger_folder = absl::StrCat(config_->path, "/_oncesink/", ledger_name_),
              .data_folder = config_->path} {}

  std::string name() const override { return config_->path; }
  storage::Storage& storage() override { return storage_; }

  absl::StatusOr<const lake::Head*> Refresh() override {
    const auto start_over = [this] {
      protocol_ = metadata_ = {};
      head_.state_id.reset();
      history_.reset();
    };
    const absl::Status status = log_.Follow(start_over, std::bind_front(&DeltaTable::Apply, this));
    RETURN_IF_ERROR(At("table " + name(), status));
    if (log_.segment().version < 0) return nullptr;
    const absl::StatusOr<lake::Layout> layout = ParseLayout(protocol_, metadata_);
    head_.layout = std::make_shared<lake::Layout>(layout.value_or(lake::Layout()));
    head_.objection = layout.status();
    return &head_;
  }

  absl::Status Create() override {
    return log_.Append(LineOf("commitInfo", CommitInfo("CREATE TABLE")) + ActionsToCreate())
        .status();
  }

  absl::Status Alter(lake::Layout wanted) override {
    ASSIGN_OR_RETURN(const std::string actions, ActionsToAlter(protocol_, metadata_, wanted));
    return log_.Append(LineOf("commitInfo", CommitInfo("ADD COLUMNS")) + actions).status();
  }

  absl::StatusOr<bool> Commit(const lake::Change& change,
                              std::vector<std::string>& /*leftovers*/) override {
    const int64_t now_ms = absl::ToUnixMillis(absl::Now());
    JsonObject info = CommitInfo("STREAMING UPDATE")
                          .Json("operationParameters", R"({"outputMode":"Append"})")
                          .Bool("isBlindAppend", true);
    if (!change.offsets.empty()) info.Text(OffsetsKey(), change.offsets);
    std::string actions =
        LineOf("commitInfo", info) + LineOf("txn", JsonObject()
                                                       .Text("appId", application_)
                                                       .Number("version", change.state_id)
                                                       .Number("lastUpdated", now_ms));
    for (const lake::DataFile& file : change.files)
      actions += AddAction(file, *head_.layout, now_ms);
    const int64_t version = log_.segment().version + 1;
    ASSIGN_OR_RETURN(const bool has_landed, log_.Append(actions));
    if (has_landed) CheckpointIfDue(version);
    return has_landed;
  }

  absl::StatusOr<std::string> NoteAfter(std::string_view note,
                                        const lake::Change& change) override {
    ASSIGN_OR_RETURN(History history, HistoryOf(note));
    history.read_through = log_.segment().version + 1;
    if (change.must_stay) history.last_rows = history.read_through;
    return history.Pack();
  }

  absl::StatusOr<std::optional<lake::Rollback>> FindRollback(std::string_view note) override {
    ASSIGN_OR_RETURN(const History history, HistoryOf(note));
    if (history.rolled_back_by < 0) return std::nullopt;
    ASSIGN_OR_RETURN(std::string offsets, OffsetsAt(log_, history.restored, OffsetsKey()));
    return lake::Rollback{
        absl::StrCat("version-", history.rolled_back_by),
        absl::StrCat("version ", history.rolled_back_by,
                     " has restored or replaced it after our version ", history.last_rows),
        std::move(offsets)};
  }

  absl::Status ForEachFile(absl::FunctionRef<absl::Status(const lake::FoundFile&)> visit) override {
    return log_.ForEachCurrent([&](std::string_view kind, const Value& action) {
      if (kind != "add") return absl::OkStatus();
      const std::string_view path = TextIn(action, "path");
      const absl::Span<const Value> written = action.Field("partitionValues").children();
      std::vector<Value> partition(written.begin(), written.end());
      for (Value& value : partition) {
        if (value.text().empty()) value = Value::Null().Named(value.name());
      }
      return visit({path.contains(":/") ? PercentDecoded(path)
                                        : absl::StrCat(config_->path, "/", PercentDecoded(path)),
                    lake::IntegerIn(action, "size").value_or(0), Value::Object(partition),
                    !action.Field("deletionVector").is_nullish()});
    });
  }

  void Interrupt() override { storage_.Interrupt(); }

 private:
  std::string OffsetsKey() const { return application_ + ".offsets"; }

  absl::Status Apply(std::string_view kind, const Value& action) {
    if (kind == "protocol") {
      ASSIGN_OR_RETURN(protocol_, protocol_text_.Parse(lake::JsonOf(action)));
    } else if (kind == "metaData") {
      ASSIGN_OR_RETURN(metadata_, metadata_text_.Parse(lake::JsonOf(action)));
    } else if (kind == "txn" && TextIn(action, "appId") == application_) {
      head_.state_id = lake::IntegerIn(action, "version");
    }
    return absl::OkStatus();
  }

  // Remembers the last, or an idle connector would read others' commits again and again.
  absl::StatusOr<History> HistoryOf(std::string_view note) {
    if (!history_ || history_->first != note) history_.emplace(note, History::Unpack(note));
    History caught_up = history_->second;
    RETURN_IF_ERROR(caught_up.CatchUp(log_));
    return history_->second = caught_up;
  }

  // The commit stands without it.
  void CheckpointIfDue(int64_t version) {
    const int64_t interval = std::max<int64_t>(
        lake::IntegerIn(metadata_.Field("configuration"), "delta.checkpointInterval")
            .value_or(kDefaultCheckpointInterval),
        1);
    if (version - std::max({log_.segment().checkpoint_version, last_try_, int64_t{0}}) < interval)
      return;
    last_try_ = version;
    // Another writer may have made a checkpoint of its own, and removed the one that we know.
    log_.Forget();
    const absl::StatusOr<const lake::Head*> head = Refresh();
    absl::Status status = head.status();
    // Another writer may just have given the table a feature whose actions we would drop.
    if (head.value_or(nullptr) != nullptr && head_.objection.ok())
      status = WriteCheckpoint(log_, metadata_.Field("configuration"));
    if (!status.ok())
      messages_.Warning("table ", name(), " has not got its checkpoint: ", status.message());
  }

  const std::shared_ptr<const Config> config_;
  const std::string ledger_name_;
  const std::string application_;
  const Log messages_;
  storage::Storage storage_;
  DeltaLog log_;
  lake::Head head_;
  lake::Document protocol_text_;
  lake::Document metadata_text_;
  Value protocol_;
  Value metadata_;
  std::optional<std::pair<std::string, History>> history_;  // It is by the note that it grew from.
  int64_t last_try_ = 0;  // A checkpoint was last tried at this version.
};

}  // namespace

std::unique_ptr<lake::Table> OpenTable(std::shared_ptr<const Config> config,
                                       const SinkContext& context) {
  return std::make_unique<DeltaTable>(std::move(config), context);
}

}  // namespace oncesink::delta_sink
