#include "sinks/lake/open_files.h"

#include "clients/parquet/loader.h"

namespace oncesink::lake {
namespace {

// It is counted before compression. Its buffers may have grown to twice that.
constexpr size_t kLargestRowGroup = 16 << 20;
// A writer has buffers for each column, so a few rows wait without one. More are encoded at once:
// the task prepares only one batch ahead, and would stand still during a whole row group.
constexpr size_t kMostUnwritten = 2 << 20;
// Each file's statistics stay in memory until the commit.
constexpr size_t kMostFilesPerCommit = 2000;

void MarkRow(size_t row, std::vector<bool>& marks) {
  if (marks.size() <= row) marks.resize(row + 1);
  marks[row] = true;
}

}  // namespace

OpenFiles::OpenFiles(std::shared_ptr<const Binding> binding, const parquet::Module& module,
                     storage::Storage& storage, std::string folder, std::string name)
    : binding_(std::move(binding)),
      module_(module),
      storage_(storage),
      folder_(std::move(folder)),
      name_(std::move(name)) {
  for (const Field& column : binding_->key_schema.parts)
    keys_.description.key_ids.push_back(column.id);
}

size_t OpenFiles::memory() const {
  size_t bytes = keys_.bytes() + newest_.capacity() * sizeof(decltype(newest_)::value_type);
  for (const auto& [partition, file] : open_) bytes += file.bytes();
  return bytes;
}

size_t OpenFiles::most_memory() const {
  return binding_->config->max_file_bytes + 2 * kLargestRowGroup;
}

bool OpenFiles::is_full() const {
  return uploaded_.size() + open_.size() >= kMostFilesPerCommit ||
         (binding_->config->upserts() && memory() >= most_memory());
}

// It comes before the rows are appended.
void OpenFiles::Replace(const EncodedRows& rows) {
  for (size_t i = 0; i < rows.changes.size(); ++i) {
    const EncodedRows::KeyChange& change = rows.changes[i];
    const auto [entry, is_first] = newest_.try_emplace(change.key);
    Place& place = entry->second;
    if (!is_first) MarkRow(keys_.rows.count + i, keys_.is_replaced);
    if (place.file != nullptr) MarkRow(place.row, place.file->is_replaced);
    place.file = change.partition != nullptr ? &open_[*change.partition] : nullptr;
    if (place.file != nullptr) place.row = place.file->rows.count + change.row;
  }
}

absl::Status OpenFiles::Add(EncodedRows rows) {
  Replace(rows);
  keys_.rows.Append(std::move(rows.keys));
  const Field& schema = binding_->layout->schema;
  const size_t largest = binding_->config->max_file_bytes;
  for (auto& [partition, more] : rows.partitions) {
    if (more.count == 0) continue;
    File& file = open_[partition];
    file.description.partition = partition;
    file.rows.Append(std::move(more));
    if (binding_->config->upserts() ||
        file.rows.bytes_used() < std::min(kMostUnwritten, largest / 2))
      continue;
    // Pages that are never written to take no memory.
    RETURN_IF_ERROR(WriteRows(file, schema, /*room=*/largest + 2 * kLargestRowGroup));
    if (file.bytes_in_group < std::min(kLargestRowGroup, largest / 2)) continue;
    const size_t before = file.writer->size();
    RETURN_IF_ERROR(parquet::Checked(file.writer->EndRowGroup()));
    file.bytes_in_group = 0;
    // It stays open if another row group like that one fits.
    if (2 * file.writer->size() - before < largest) continue;
    RETURN_IF_ERROR(Upload(file, schema));
    open_.erase(partition);
  }
  return binding_->config->upserts() ? absl::OkStatus() : MakeRoom();
}

// The largest go first, since they make the best files.
absl::Status OpenFiles::MakeRoom() {
  size_t held = memory();
  if (held <= most_memory()) return absl::OkStatus();
  std::multimap<size_t, decltype(open_)::iterator, std::greater<>> by_size;
  for (auto entry = open_.begin(); entry != open_.end(); ++entry)
    by_size.emplace(entry->second.bytes(), entry);
  for (const auto& [bytes, entry] : by_size) {
    if (held <= most_memory() / 4 * 3) break;
    RETURN_IF_ERROR(Upload(entry->second, binding_->layout->schema));
    open_.erase(entry);
    held -= bytes;
  }
  return absl::OkStatus();
}

absl::Status OpenFiles::WriteRows(File& file, const Field& schema, size_t room) {
  const std::vector<Leaf> leaves = LeavesOf(schema);
  Rows rows = std::exchange(file.rows, {});
  rows.Remove(std::exchange(file.is_replaced, {}), leaves);
  if (rows.count == 0) return absl::OkStatus();
  if (file.writer == nullptr) {
    ASSIGN_OR_RETURN(file.writer, parquet::Checked(module_.NewWriter(
                                      schema, binding_->config->compression, room)));
  }
  std::vector<Statistics>& statistics = file.description.statistics;
  statistics.resize(std::min(leaves.size(), kLeavesWithStatistics));
  for (size_t i = 0; i < statistics.size(); ++i) {
    if (!leaves[i].is_repeated) statistics[i].Add(leaves[i], rows.columns[i]);
  }
  file.description.rows += static_cast<int64_t>(rows.count);
  file.bytes_in_group += rows.bytes_used();
  return parquet::Checked(file.writer->Write(rows.columns));
}

absl::Status OpenFiles::Upload(File& file, const Field& schema) {
  RETURN_IF_ERROR(WriteRows(file, schema, /*room=*/file.rows.bytes_used()));
  if (file.writer == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string bytes,
                   parquet::Checked(std::exchange(file.writer, nullptr)->Finish()));
  DataFile& description = file.description;
  description.name = absl::StrCat(name_, uploaded_.size(), ".parquet");
  description.location = absl::StrCat(folder_, "/", description.name);
  description.size = std::ssize(bytes);
  RETURN_IF_ERROR(storage_.Put(description.location, bytes));
  uploaded_.push_back(std::move(description));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<DataFile>> OpenFiles::Finish() && {
  newest_ = {};
  for (auto& [partition, file] : open_) RETURN_IF_ERROR(Upload(file, binding_->layout->schema));
  RETURN_IF_ERROR(Upload(keys_, binding_->key_schema));
  return std::move(uploaded_);
}

}  // namespace oncesink::lake
