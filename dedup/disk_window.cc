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
// Writing a file holds its whole filter in memory.
constexpr size_t kIdsPerFile = 8'000'000;
constexpr std::chrono::milliseconds kMoment(100);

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
  // After a crash they may be second names for files that RocksDB has taken.
  RemoveSpillFiles();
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

absl::Status DiskWindow::BeginStash() {
  ASSIGN_OR_RETURN(stash_, Stash::Make(folder_.path() / "stash"));
  return absl::OkStatus();
}

absl::Status DiskWindow::StoreStash(int64_t expired_through_ms, std::string inventory) {
  RETURN_IF_ERROR(AwaitSpill());
  RETURN_IF_ERROR(stash_->Flush());
  newest_s_ = std::max(newest_s_, stash_->newest_s());
  ids_being_sorted_ = stash_->size();
  const auto expired_through_s = static_cast<uint32_t>(expired_through_ms / 1000);
  std::string label = disk_format::PackLabel({expired_through_s, newest_s_, std::move(inventory)});
  spill_ = std::async(std::launch::async, [this, stash = std::move(stash_), expired_through_s,
                                           label = std::move(label)] {
    return Write(*stash, expired_through_s, label);
  });
  return absl::OkStatus();
}

absl::StatusOr<bool> DiskWindow::AwaitStash() {
  if (ids_being_sorted_ == 0) return true;
  if (spill_.wait_for(kMoment) != std::future_status::ready) return false;
  RETURN_IF_ERROR(AwaitSpill());
  return true;
}

absl::Status DiskWindow::Write(const Window& window, const std::string& label) {
  const absl::Cleanup remove = [this] { RemoveSpillFiles(); };
  const std::string path = folder_.path() / kSpillFile;
  RETURN_IF_ERROR(WriteFile(path, label, [&](Stash::Visit visit) {
    return window.ForEachInOrder([&](const Window::Entry& entry) { return visit({&entry, 1}); });
  }));
  return Ingest({path}, static_cast<uint32_t>(window.expired_through_ms() / 1000));
}

// The files do not overlap, so together they are one run. Two threads write them.
absl::Status DiskWindow::Write(const Stash& stash, uint32_t expired_through_s,
                               const std::string& label) {
  const absl::Cleanup remove = [this] { RemoveSpillFiles(); };
  std::vector<std::string> paths(std::min(stash.size() / kIdsPerFile + 1, Stash::kParts));
  for (size_t i = 0; i < paths.size(); ++i)
    paths[i] = folder_.path() / absl::StrCat(kSpillFile, "-", i);
  const auto write_every_other = [&](size_t first) -> absl::Status {
    for (size_t i = first; i < paths.size(); i += 2) {
      RETURN_IF_ERROR(WriteFile(paths[i], i == 0 ? label : "", [&](Stash::Visit visit) {
        absl::Status status;
        const size_t end = Stash::kParts * (i + 1) / paths.size();
        for (size_t part = Stash::kParts * i / paths.size(); part < end && status.ok(); ++part)
          status = stash.ForEachInOrder(part, visit);
        return status;
      }));
    }
    return absl::OkStatus();
  };
  std::future<absl::Status> odd = std::async(std::launch::async, write_every_other, 1);
  absl::Status status = write_every_other(0);
  status.Update(odd.get());
  return status.ok() ? Ingest(paths, expired_through_s) : status;
}

absl::Status DiskWindow::WriteFile(const std::string& path, std::string_view label,
                                   absl::FunctionRef<absl::Status(Stash::Visit)> for_each) const {
  // Lookups and a merge are about to read it.
  rocksdb::SstFileWriter file({}, db_->GetOptions(), nullptr, /*invalidate_page_cache=*/false);
  RETURN_IF_ERROR(Sorted(file.Open(path)));
  if (!label.empty()) RETURN_IF_ERROR(Sorted(file.Put(disk_format::kLabelKey, label)));
  std::string value;
  RETURN_IF_ERROR(for_each([&](absl::Span<const Window::Entry> entries) {
    if (is_closing_) return absl::CancelledError();
    value.clear();
    for (const Window::Entry& entry : entries) disk_format::AppendEntry(entry, value);
    return Sorted(file.Merge(entries.front().fingerprint.view(), value));
  }));
  return Sorted(file.Finish());
}

// RocksDB takes all of the files or none.
absl::Status DiskWindow::Ingest(const std::vector<std::string>& paths, uint32_t expired_through_s) {
  rocksdb::IngestExternalFileOptions options;
  options.move_files = true;
  RETURN_IF_ERROR(Sorted(db_->IngestExternalFile(paths, options)));
  expired_through_s_ = expired_through_s;
  return absl::OkStatus();
}

void DiskWindow::RemoveSpillFiles() const {
  std::error_code ignored;
  for (std::filesystem::directory_iterator file(folder_.path(), ignored), end; file != end;
       file.increment(ignored)) {
    if (file->path().filename().string().starts_with(kSpillFile)) std::remove(file->path().c_str());
  }
}

absl::Status DiskWindow::AwaitSpill() {
  if (!spill_.valid()) return absl::OkStatus();
  ids_being_sorted_ = 0;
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
         (leaving_ != nullptr ? leaving_->size() : 0) + (stash_ != nullptr ? stash_->size() : 0) +
         ids_being_sorted_;
}

size_t DiskWindow::memory_bytes() const {
  return (leaving_ != nullptr ? leaving_->bytes() : 0) +
         (stash_ != nullptr ? stash_->memory_bytes() : 0);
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
