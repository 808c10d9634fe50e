#include "dedup/disk_window.h"

#include <rocksdb/convenience.h>
#include <rocksdb/db.h>
#include <rocksdb/sst_file_writer.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "dedup/disk_format.h"

namespace oncesink {
namespace {

constexpr size_t kIdsPerRead = 256;
constexpr std::string_view kSpillFile = "spill";

absl::Status Sorted(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  const bool is_damage = status.IsPathNotFound() || !status.IsIOError();
  return {is_damage ? absl::StatusCode::kDataLoss : absl::StatusCode::kInternal, status.ToString()};
}

uint64_t Property(rocksdb::DB& db, const std::string& name) {
  uint64_t value = 0;
  db.GetIntProperty(name, &value);
  return value;
}

}  // namespace

DiskWindow::DiskWindow(LockedFolder folder) : folder_(std::move(folder)) {}

DiskWindow::~DiskWindow() { Close(); }

absl::Status DiskWindow::Open(WindowSpace& space, bool is_new) {
  rocksdb::Options options = disk_format::Options(space.Cache(), expired_through_s_);
  options.create_if_missing = is_new;
  // After a crash it may be a second name for a file that RocksDB has taken.
  std::remove((folder_.path() / kSpillFile).c_str());
  return Sorted(rocksdb::DB::Open(options, folder_.path(), &db_));
}

// The ledger has all that a spill would have kept.
void DiskWindow::Close() {
  is_closing_ = true;
  AwaitSpill().IgnoreError();
  if (db_ != nullptr) rocksdb::CancelAllBackgroundWork(db_.get(), /*wait=*/true);
  db_.reset();
}

void DiskWindow::Remove() && {
  Close();
  folder_.Remove();
}

absl::StatusOr<std::optional<DiskWindow::Found>> DiskWindow::Find(WindowSpace& space,
                                                                  std::string_view scope) {
  const std::filesystem::path stem = space.StemFor(scope);
  std::optional<LockedFolder> folder = stem.empty() ? std::nullopt : LockedFolder::Find(stem);
  if (!folder) return std::nullopt;
  std::unique_ptr<DiskWindow> disk(new DiskWindow(*std::move(folder)));
  absl::Status status = disk->Open(space, /*is_new=*/false);
  std::string packed;
  if (status.ok()) {
    const rocksdb::Status got = disk->db_->Get({}, disk_format::kLabelKey, &packed);
    if (!got.IsNotFound()) status = Sorted(got);
  }
  std::optional<disk_format::Label> label = disk_format::UnpackLabel(packed);
  if (absl::IsDataLoss(status) || (status.ok() && !label)) std::move(*disk).Remove();
  RETURN_IF_ERROR(status);
  if (!label) return std::nullopt;
  disk->expired_through_s_ = label->expired_through_s;
  disk->newest_s_ = label->newest_s;
  return Found{std::move(disk), int64_t{label->expired_through_s} * 1000,
               std::move(label->inventory)};
}

absl::StatusOr<std::unique_ptr<DiskWindow>> DiskWindow::Make(WindowSpace& space,
                                                             std::string_view scope) {
  const std::filesystem::path stem = space.StemFor(scope);
  if (stem.empty()) return absl::InternalError("the user has no cache folder");
  ASSIGN_OR_RETURN(LockedFolder folder, LockedFolder::Make(stem));
  std::unique_ptr<DiskWindow> disk(new DiskWindow(std::move(folder)));
  RETURN_IF_ERROR(disk->Open(space, /*is_new=*/true));
  return disk;
}

absl::Status DiskWindow::Spill(Window window, std::string inventory) {
  RETURN_IF_ERROR(AwaitSpill());
  newest_s_ = std::max(newest_s_, window.newest_s());
  std::string label = disk_format::PackLabel(
      {static_cast<uint32_t>(window.expired_through_ms() / 1000), newest_s_, std::move(inventory)});
  leaving_ = std::make_unique<const Window>(std::move(window));
  spill_ = std::async(std::launch::async,
                      [this, label = std::move(label)] { return Write(*leaving_, label); });
  return absl::OkStatus();
}

// One sorted file, which RocksDB takes whole or not at all.
absl::Status DiskWindow::Write(const Window& window, const std::string& label) {
  const std::string path = folder_.path() / kSpillFile;
  const absl::Cleanup remove = [&] { std::remove(path.c_str()); };
  // Lookups and a merge are about to read it.
  rocksdb::SstFileWriter file({}, db_->GetOptions(), nullptr, /*invalidate_page_cache=*/false);
  RETURN_IF_ERROR(Sorted(file.Open(path)));
  RETURN_IF_ERROR(Sorted(file.Put(disk_format::kLabelKey, label)));
  std::string value;
  RETURN_IF_ERROR(window.ForEachInOrder([&](const Window::Entry& entry) {
    if (is_closing_) return absl::CancelledError();
    value.clear();
    disk_format::AppendEntry(entry, value);
    return Sorted(file.Merge(entry.fingerprint.view(), value));
  }));
  RETURN_IF_ERROR(Sorted(file.Finish()));
  rocksdb::IngestExternalFileOptions options;
  options.move_files = true;
  RETURN_IF_ERROR(Sorted(db_->IngestExternalFile({path}, options)));
  expired_through_s_ = static_cast<uint32_t>(window.expired_through_ms() / 1000);
  return absl::OkStatus();
}

absl::Status DiskWindow::AwaitSpill() {
  if (!spill_.valid()) return absl::OkStatus();
  RETURN_IF_ERROR(spill_.get());
  leaving_.reset();
  return absl::OkStatus();
}

absl::Status DiskWindow::Poll() {
  const bool has_ended =
      spill_.valid() && spill_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  return has_ended ? AwaitSpill() : absl::OkStatus();
}

absl::Status DiskWindow::Recall(absl::Span<Fingerprint> ids, Window& window) {
  // Neighbours then share a piece of each filter.
  std::ranges::sort(ids, {}, &Fingerprint::rank);
  std::vector<rocksdb::Slice> keys;
  std::vector<rocksdb::PinnableSlice> values(kIdsPerRead);
  std::vector<rocksdb::Status> statuses(kIdsPerRead);
  for (size_t first = 0; first < ids.size(); first += kIdsPerRead) {
    const absl::Span<const Fingerprint> some = ids.subspan(first, kIdsPerRead);
    keys.clear();
    for (const Fingerprint& id : some) {
      keys.emplace_back(id.view());
      if (leaving_ != nullptr) leaving_->Prefetch(id);
    }
    db_->MultiGet({}, db_->DefaultColumnFamily(), keys.size(), keys.data(), values.data(),
                  statuses.data(), /*sorted_input=*/true);
    for (size_t i = 0; i < some.size(); ++i) {
      const Window::Entry* entry = leaving_ != nullptr ? leaving_->Find(some[i]) : nullptr;
      if (entry != nullptr) window.Add(*entry);
      if (statuses[i].IsNotFound()) continue;
      RETURN_IF_ERROR(Sorted(statuses[i]));
      for (const Window::Entry& stored :
           disk_format::UnpackEntries(some[i].view(), values[i].ToStringView()))
        window.Add(stored);
      values[i].Reset();
    }
  }
  return absl::OkStatus();
}

size_t DiskWindow::size() const {
  return Property(*db_, rocksdb::DB::Properties::kEstimateNumKeys) +
         (leaving_ != nullptr ? leaving_->size() : 0);
}

size_t DiskWindow::disk_bytes() const {
  return Property(*db_, rocksdb::DB::Properties::kTotalSstFilesSize);
}

size_t DiskWindow::runs() const {
  rocksdb::ColumnFamilyMetaData family;
  db_->GetColumnFamilyMetaData(&family);
  size_t runs = 0;
  // Only the first level's files overlap.
  for (const rocksdb::LevelMetaData& level : family.levels)
    runs += level.level == 0 ? level.files.size() : std::min<size_t>(level.files.size(), 1);
  return runs;
}

}  // namespace oncesink
