#include "sinks/iceberg/snapshot.h"

namespace oncesink::iceberg_sink {
namespace {

// Each manifest costs every query a request.
constexpr int64_t kSmallManifestsKept = 32;

// The files of one kind that a snapshot adds.
struct Addition {
  std::vector<const lake::DataFile*> files;
  int64_t rows = 0;
  int64_t bytes = 0;
};

// Returns the layout of a file that holds only the key's columns.
lake::Layout LayoutOfDeletes(const lake::Layout& table, const lake::DataFile& file, int32_t spec) {
  lake::Layout layout = {.partitioning_id = spec};
  for (const lake::Field& column : table.columns()) {
    if (std::ranges::contains(file.key_ids, column.id)) layout.schema.parts.push_back(column);
  }
  return layout;
}

absl::Status MergeSmall(ManifestBuilder& builder, std::vector<Manifest>& manifests,
                        storage::Storage& storage) {
  const auto is_small = [&](const Manifest& own) { return builder.MayTakeOver(own); };
  if (std::ranges::count_if(manifests, is_small) + 1 < kSmallManifestsKept) return absl::OkStatus();
  std::vector<Manifest> kept;
  int64_t tried = 0;
  for (Manifest& manifest : manifests) {
    if (is_small(manifest) && tried++ < 2 * kSmallManifestsKept) {
      ASSIGN_OR_RETURN(const std::string bytes, storage.Get(manifest.location));
      if (builder.TakeOver(manifest, bytes)) continue;
    }
    kept.push_back(std::move(manifest));
  }
  manifests = std::move(kept);
  return absl::OkStatus();
}

// A total is left out if the parent has none to go on from.
void Summarize(const Addition& data, const Addition& deletes, const Snapshot* parent,
               lake::JsonObject& summary) {
  std::string_view operation = data.files.empty() ? "delete" : "overwrite";
  if (deletes.files.empty()) operation = "append";
  summary.Text("operation", operation);
  const auto count = [&](std::string_view what, int64_t added) {
    if (added > 0) summary.Text(absl::StrCat("added-", what), absl::StrCat(added));
    const std::string total = absl::StrCat("total-", what);
    const int64_t before =
        parent != nullptr ? lake::IntegerIn(parent->summary, total).value_or(-1) : 0;
    if (before >= 0 && before < INT64_MAX - added)
      summary.Text(total, absl::StrCat(before + added));
  };
  count("data-files", std::ssize(data.files));
  count("records", data.rows);
  count("files-size", data.bytes + deletes.bytes);
  count("delete-files", std::ssize(deletes.files));
  count("equality-deletes", deletes.rows);
  count("position-deletes", 0);
}

}  // namespace

absl::StatusOr<std::vector<Manifest>> ManifestsOf(const Snapshot* snapshot,
                                                  storage::Storage& storage) {
  if (snapshot == nullptr) return std::vector<Manifest>();
  ASSIGN_OR_RETURN(const std::string bytes, storage.Get(snapshot->manifest_list));
  absl::StatusOr<std::vector<Manifest>> manifests = ReadManifestList(bytes);
  RETURN_IF_ERROR(At(Printable(snapshot->manifest_list, 500), manifests.status()));
  return manifests;
}

absl::StatusOr<std::string> WriteSnapshot(const Metadata& metadata, const lake::Head& head,
                                          const lake::Change& change, lake::JsonObject summary,
                                          storage::Storage& storage,
                                          std::vector<std::string>& written) {
  const Snapshot* parent = metadata.main();
  const int64_t sequence = metadata.Number("last-sequence-number") + 1;
  const auto write = [&](std::string_view kind, std::string_view bytes) {
    written.push_back(
        absl::StrCat(head.metadata_folder, "/", change.name, change.state_id, "-", kind, ".avro"));
    return storage.Put(written.back(), bytes);
  };
  ASSIGN_OR_RETURN(std::vector<Manifest> manifests, ManifestsOf(parent, storage));
  // A manifest that only tells what an earlier snapshot deleted has done its work.
  std::erase_if(manifests, [](const Manifest& own) {
    return own.files.added == 0 && own.files.existing == 0;
  });

  Addition data;
  Addition deletes;
  for (const lake::DataFile& file : change.files) {
    Addition& own = file.key_ids.empty() ? data : deletes;
    own.files.push_back(&file);
    own.rows += file.rows;
    own.bytes += file.size;
  }
  for (const Addition* own : {&deletes, &data}) {
    if (own->files.empty()) continue;
    const bool holds_deletes = own == &deletes;
    // Deletes under a partitioned spec would miss a row whose partition has changed.
    const lake::Layout layout = holds_deletes ? LayoutOfDeletes(*head.layout, *own->files[0],
                                                                *metadata.IdOfUnpartitionedSpec())
                                              : *head.layout;
    ManifestBuilder builder(layout, {.spec_id = layout.partitioning_id,
                                     .holds_deletes = holds_deletes,
                                     .sequence = sequence,
                                     .snapshot_id = change.state_id});
    for (const lake::DataFile* file : own->files) builder.Add(*file);
    RETURN_IF_ERROR(MergeSmall(builder, manifests, storage));
    const std::string bytes = builder.Bytes(metadata);
    RETURN_IF_ERROR(write(holds_deletes ? "deletes" : "data", bytes));
    Manifest& entry = *manifests.insert(manifests.begin(), builder.entry());
    entry.location = written.back();
    entry.size = std::ssize(bytes);
  }
  RETURN_IF_ERROR(write(
      "list", WriteManifestList(
                  {{"snapshot-id", absl::StrCat(change.state_id)},
                   {"parent-snapshot-id", parent != nullptr ? absl::StrCat(parent->id) : "null"},
                   {"sequence-number", absl::StrCat(sequence)},
                   {"format-version", "2"}},
                  manifests)));

  Summarize(data, deletes, parent, summary);
  lake::JsonObject snapshot;
  if (parent != nullptr) snapshot.Number("parent-snapshot-id", parent->id);
  return snapshot.Number("snapshot-id", change.state_id)
      .Number("sequence-number", sequence)
      // The catalog refuses a snapshot that is much older than the table's last change.
      .Number("timestamp-ms",
              std::max(absl::ToUnixMillis(absl::Now()), metadata.Number("last-updated-ms")))
      .Text("manifest-list", written.back())
      .Json("summary", summary.text())
      .Number("schema-id", metadata.Number("current-schema-id"))
      .text();
}

}  // namespace oncesink::iceberg_sink
