#include "sinks/iceberg/table.h"

#include "base/bytes.h"
#include "sinks/iceberg/catalog.h"
#include "sinks/iceberg/schema.h"
#include "sinks/iceberg/snapshot.h"
#include "sinks/lake/ledger_files.h"

namespace oncesink::iceberg_sink {
namespace {

using lake::JsonList;
using lake::JsonObject;

// The IDs of partition fields come after this one.
constexpr int64_t kNoPartitionField = 999;

JsonObject Action(std::string_view name) { return JsonObject().Text("action", name); }
JsonObject Assertion(std::string_view what) {
  return JsonObject().Text("type", absl::StrCat("assert-", what));
}

std::string AddSpec(const std::vector<std::string>& fields) {
  // The catalog chooses the ID.
  const JsonObject spec = JsonObject().Number("spec-id", 0).Json("fields", JsonList(fields));
  return Action("add-spec").Json("spec", spec.text()).text();
}

// The state's ID is a property, since expiry and compaction lose a snapshot's summary. But no
// requirement can name a property. So each commit, a claim too, also moves main, and that fences.
class IcebergTable final : public lake::Table {
 public:
  IcebergTable(std::shared_ptr<const Config> config, const SinkContext& context)
      : config_(std::move(config)),
        ledger_name_(lake::LedgerName(context)),
        catalog_(*config_, context.aws),
        storage_(config_->shared.s3, context.aws, config_->table.is_trusted) {}

  std::string name() const override {
    return absl::StrCat(absl::StrJoin(config_->table.space, "."), ".", config_->table.name);
  }
  storage::Storage& storage() override { return storage_; }

  absl::StatusOr<const lake::Head*> Refresh() override {
    ASSIGN_OR_RETURN(metadata_, Load());
    if (metadata_ == nullptr) return nullptr;
    const absl::StatusOr<lake::Layout> layout = metadata_->Layout();
    const std::string_view state = metadata_->Property(KeyFor("state"));
    head_ = {.layout = std::make_shared<lake::Layout>(layout.value_or(lake::Layout())),
             .objection = layout.status(),
             .state_id = ParseInt64(state),
             .ledger_folder = LedgerFolder(),
             .data_folder = FolderFor("data"),
             .metadata_folder = FolderFor("metadata")};
    if (!state.empty() && !head_.state_id)
      return NeedsOperator("table ", name(), " has a damaged property ", KeyFor("state"));
    if (head_.state_id) RETURN_IF_ERROR(CheckIsNewest(*head_.state_id));
    return &head_;
  }

  absl::Status Create() override { return catalog_.Create(); }

  absl::Status Alter(lake::Layout wanted) override {
    const Value schema = metadata_->schema();
    std::vector<std::string> columns;
    for (const Value& column : schema.Field("fields").children())
      columns.push_back(lake::JsonOf(column));
    const bool is_new = columns.empty();
    int64_t last_id = metadata_->Number("last-column-id");
    while (columns.size() < wanted.columns().size())
      columns.push_back(NewColumnJson(wanted.schema.parts[columns.size()], last_id));
    std::vector<std::string> key;
    for (const Value& id : schema.Field("identifier-field-ids").children())
      key.push_back(lake::JsonOf(id));
    for (size_t i = 0; is_new && i < wanted.key.size(); ++i)
      key.push_back(absl::StrCat(wanted.Find({wanted.key[i]})->id));

    const JsonObject changed = JsonObject()
                                   .Text("type", "struct")
                                   .Number("schema-id", metadata_->Number("current-schema-id") + 1)
                                   .Json("identifier-field-ids", JsonList(key))
                                   .Json("fields", JsonList(columns));
    // An ID of -1 means the one that was just added.
    std::vector<std::string> updates = {
        Action("add-schema")
            .Json("schema", changed.text())
            .Number("last-column-id", last_id)
            .text(),
        Action("set-current-schema").Number("schema-id", -1).text()};
    std::vector<std::string> fields;
    int64_t last_field = std::max(metadata_->Number("last-partition-id"), kNoPartitionField);
    for (size_t i = 0; is_new && i < wanted.partitioning.size(); ++i)
      fields.push_back(NewPartitionJson(wanted.partitioning[i], wanted, ++last_field));
    if (!fields.empty()) {
      updates.push_back(AddSpec(fields));
      updates.push_back(Action("set-default-spec").Number("spec-id", -1).text());
    }
    return Post(Assertion("last-assigned-field-id")
                    .Number("last-assigned-field-id", metadata_->Number("last-column-id")),
                updates)
        .status();
  }

  absl::StatusOr<bool> Commit(const lake::Change& change,
                              std::vector<std::string>& leftovers) override {
    const Snapshot* parent = metadata_->main();
    const JsonObject is_unmoved =
        Assertion("ref-snapshot-id")
            .Text("ref", "main")
            .Json("snapshot-id", parent != nullptr ? absl::StrCat(parent->id) : "null");
    const auto deletes = [](const lake::DataFile& file) { return !file.key_ids.empty(); };
    if (std::ranges::any_of(change.files, deletes) && !metadata_->IdOfUnpartitionedSpec()) {
      RETURN_IF_ERROR(Post(is_unmoved, {AddSpec({})}).status());
      return false;
    }
    const std::string state = absl::StrCat(change.state_id);
    JsonObject summary = JsonObject().Text(KeyFor("state"), state);
    if (!change.offsets.empty()) summary.Text(KeyFor("offsets"), change.offsets);
    ASSIGN_OR_RETURN(const std::string snapshot,
                     WriteSnapshot(*metadata_, head_, change, summary, storage_, leftovers));
    JsonObject move = Action("set-snapshot-ref")
                          .Text("ref-name", "main")
                          .Text("type", "branch")
                          .Number("snapshot-id", change.state_id);
    // The update replaces the branch's settings too.
    for (const char* setting : {"min-snapshots-to-keep", "max-snapshot-age-ms", "max-ref-age-ms"}) {
      if (const auto number = lake::IntegerIn(metadata_->main_ref(), setting))
        move.Number(setting, *number);
    }
    return Post(is_unmoved, {Action("add-snapshot").Json("snapshot", snapshot).text(), move.text(),
                             Action("set-properties")
                                 .Json("updates", JsonObject().Text(KeyFor("state"), state).text())
                                 .text()});
  }

  // The note is the ID and the sequence number of our last snapshot that must stay. A 1 follows
  // once it has been found to be lost, since expiry may erase the proof.
  absl::StatusOr<std::string> NoteAfter(std::string_view note,
                                        const lake::Change& change) override {
    if (note.empty() && !change.must_stay) return "";
    ByteReader in(note);
    std::string packed;
    AppendSignedVarint(change.must_stay ? change.state_id : in.SignedVarint(), packed);
    AppendSignedVarint(
        change.must_stay ? metadata_->Number("last-sequence-number") + 1 : in.SignedVarint(),
        packed);
    ASSIGN_OR_RETURN(const std::optional<lake::Rollback> rollback, FindRollback(note));
    if (rollback) AppendSignedVarint(1, packed);
    return packed;
  }

  absl::StatusOr<std::optional<lake::Rollback>> FindRollback(std::string_view note) override {
    if (note.empty()) return std::nullopt;
    ByteReader in(note);
    const int64_t id = in.SignedVarint();
    const int64_t sequence = in.SignedVarint();
    const std::vector<const Snapshot*> line = metadata_->Ancestry();
    const auto older =
        std::ranges::find_if(line, [&](const Snapshot* own) { return own->sequence <= sequence; });
    if (older != line.end() && (*older)->id == id) return std::nullopt;
    // Where the line ends in an expired snapshot, ours may have come before that.
    if (!in.has_more() && older == line.end() && !line.empty() &&
        (line.back()->parent || metadata_->Find(id) == nullptr))
      return std::nullopt;
    lake::Rollback rollback = {absl::StrCat("snapshot-", id),
                               absl::StrCat("main does not descend from snapshot ", id)};
    for (auto own = older; own != line.end() && rollback.offsets.empty(); ++own)
      rollback.offsets = lake::TextIn((*own)->summary, KeyFor("offsets"));
    return rollback;
  }

  absl::Status ForEachFile(absl::FunctionRef<absl::Status(const lake::FoundFile&)> visit) override {
    ASSIGN_OR_RETURN(const std::vector<Manifest> manifests,
                     ManifestsOf(metadata_->main(), storage_));
    for (const Manifest& manifest : manifests) {
      ASSIGN_OR_RETURN(const std::string bytes, storage_.Get(manifest.location));
      RETURN_IF_ERROR(At(Printable(manifest.location, 500), ForEachLiveFile(bytes, visit)));
    }
    return absl::OkStatus();
  }

  std::vector<std::string> Remarks() const override {
    if (!head_.ledger_folder.starts_with(absl::StrCat(location(), "/"))) return {};
    return {absl::StrCat("the ledger's files are inside the location of table ", name(),
                         ", where Trino and S3 Tables would remove them as orphans; let only Spark "
                         "remove orphans, or set sink.ledger_path")};
  }

  void Interrupt() override {
    catalog_.Interrupt();
    storage_.Interrupt();
  }

 private:
  std::string KeyFor(std::string_view what) const {
    return absl::StrCat("oncesink.", ledger_name_, ".", what);
  }
  std::string_view location() const {
    return storage::WithoutEndSlash(metadata_->Text("location"));
  }

  std::string FolderFor(std::string_view what) const {
    const std::string_view own = metadata_->Property(absl::StrCat("write.", what, ".path"));
    return own.empty() ? absl::StrCat(location(), "/", what)
                       : std::string(storage::WithoutEndSlash(own));
  }

  // The UUID keeps it apart from that of a table which had the same place, and was renamed.
  std::string LedgerFolder() const {
    std::string_view base = location();
    // Lent keys open nothing outside the table, and a bucket has nothing beside it.
    if (!config_->borrows_keys && !base.substr(0, base.rfind('/')).ends_with(":/"))
      base = base.substr(0, base.rfind('/'));
    return absl::StrCat(
        config_->ledger_path.empty() ? absl::StrCat(base, "/_oncesink") : config_->ledger_path, "/",
        http::PercentEncoded(metadata_->Text("table-uuid")), "/", ledger_name_);
  }

  // An older state would have its later commits delivered again, and their files taken for garbage.
  absl::Status CheckIsNewest(int64_t state_id) const {
    const std::string key = KeyFor("state");
    const std::vector<const Snapshot*> line = metadata_->Ancestry();
    const auto ours = std::ranges::find_if(
        line, [&](const Snapshot* own) { return lake::IntegerIn(own->summary, key) == own->id; });
    if (ours == line.end()) return absl::OkStatus();
    const Snapshot* named = metadata_->Find(state_id);
    if (named != nullptr ? (*ours)->sequence <= named->sequence
                         : lake::TimeOfId((*ours)->id) < lake::TimeOfId(state_id))
      return absl::OkStatus();
    return NeedsOperator("the property ", key, " of table ", name(),
                         " has been set back; set it to ", (*ours)->id);
  }

  // Returns null if there is no table.
  absl::StatusOr<std::unique_ptr<const Metadata>> Load() {
    ASSIGN_OR_RETURN(const std::optional<std::string> answer, catalog_.Load());
    if (!answer) return nullptr;
    ASSIGN_OR_RETURN(std::unique_ptr<const Metadata> metadata, Metadata::Parse(*answer));
    if (!config_->borrows_keys) return metadata;
    const std::optional<storage::LentKeys> keys = metadata->lent_keys();
    if (!keys)
      return Denied("the catalog lends no keys for table ", name(),
                    "; set sink.s3.credentials to aws");
    storage_.s3().Borrow(*keys, [this] { return Load().status(); });
    return metadata;
  }

  absl::StatusOr<bool> Post(const JsonObject& requirement,
                            const std::vector<std::string>& updates) {
    absl::StatusOr<bool> has_landed =
        catalog_.Commit({Assertion("table-uuid").Text("uuid", metadata_->Text("table-uuid")).text(),
                         Assertion("current-schema-id")
                             .Number("current-schema-id", metadata_->Number("current-schema-id"))
                             .text(),
                         requirement.text()},
                        updates);
    if (!IsBadData(has_landed.status())) return has_landed;
    // A commit on another branch uses up our sequence number, which some catalogs call invalid.
    ASSIGN_OR_RETURN(const std::unique_ptr<const Metadata> now, Load());
    if (now == nullptr ||
        now->Number("last-sequence-number") != metadata_->Number("last-sequence-number"))
      return false;
    return NeedsOperator(has_landed.status().message());
  }

  const std::shared_ptr<const Config> config_;
  const std::string ledger_name_;
  Catalog catalog_;
  storage::Storage storage_;
  std::unique_ptr<const Metadata> metadata_;
  lake::Head head_;
};

}  // namespace

std::unique_ptr<lake::Table> OpenTable(std::shared_ptr<const Config> config,
                                       const SinkContext& context) {
  return std::make_unique<IcebergTable>(std::move(config), context);
}

}  // namespace oncesink::iceberg_sink
