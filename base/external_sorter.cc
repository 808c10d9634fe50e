#include "base/external_sorter.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <system_error>
#include <tuple>

#include "absl/cleanup/cleanup.h"

namespace oncesink {
namespace {

constexpr size_t kBytesPerWrite = 1 << 20;
constexpr size_t kFewestBytesPerRead = 16 << 10;
constexpr size_t kMostBytesPerRead = 256 << 10;
constexpr size_t kEntryHeadBytes = sizeof(ExternalSorter::Key) + sizeof(uint32_t);

std::string TemporaryFolder() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

absl::Status TemporaryFileFailure() {
  return NeedsOperator("cannot use a temporary file in ", TemporaryFolder(), ": ",
                       std::generic_category().message(errno),
                       "; make room there, or set TMPDIR to another folder");
}

}  // namespace

class ExternalSorter::RunReader {
 public:
  RunReader(int file, Run run, size_t bytes_per_read)
      : file_(file), left_(run), bytes_per_read_(bytes_per_read) {}

  bool is_at_end() const { return used_ == buffer_.size() && left_.from == left_.until; }
  // Moves to the next entry. Returns false if the file cannot be read.
  bool Advance() {
    uint32_t size = 0;
    if (!Have(kEntryHeadBytes)) return false;
    std::memcpy(&key_, buffer_.data() + used_, sizeof key_);
    std::memcpy(&size, buffer_.data() + used_ + sizeof key_, sizeof size);
    used_ += kEntryHeadBytes;
    if (!Have(size)) return false;
    bytes_ = std::string_view(buffer_).substr(used_, size);
    used_ += size;
    return true;
  }

  const Key& key() const { return key_; }
  std::string_view bytes() const { return bytes_; }

 private:
  bool Have(size_t count) {
    if (buffer_.size() - used_ >= count) return true;
    buffer_.erase(0, std::exchange(used_, 0));
    const size_t kept = buffer_.size();
    const auto wanted = static_cast<int64_t>(std::max(count, bytes_per_read_));
    const int64_t more = std::min(wanted, left_.until - left_.from);
    buffer_.resize(kept + more);
    const bool is_read = pread(file_, buffer_.data() + kept, more, left_.from) == more;
    left_.from += more;
    return is_read && buffer_.size() >= count;
  }

  int file_;
  Run left_;
  size_t bytes_per_read_;
  std::string buffer_;
  size_t used_ = 0;
  Key key_;
  std::string_view bytes_;
};

absl::Status ExternalSorter::Add(const Key& key, std::string_view bytes) {
  // Pages that are never touched cost nothing, and growing would hold two copies.
  if (size_++ == 0) {
    bytes_.reserve(memory_bytes_);
    entries_.reserve(memory_bytes_ / sizeof(Entry));
  }
  // Sorting takes a second list of the entries.
  const size_t needed = bytes_.size() + bytes.size() + 2 * sizeof(Entry) * (entries_.size() + 1);
  if (needed > memory_bytes_ && !entries_.empty()) RETURN_IF_ERROR(Spill());
  entries_.push_back(
      {key, static_cast<uint32_t>(bytes_.size()), static_cast<uint32_t>(bytes.size())});
  bytes_ += bytes;
  return absl::OkStatus();
}

// Groups are hashes, so dealing the entries out by their first bits leaves only tiny piles to sort.
void ExternalSorter::Sort() {
  constexpr int kBits = 16;
  const auto pile_of = [](const Entry& entry) { return entry.key.group >> (64 - kBits); };
  std::vector<uint32_t> next((1 << kBits) + 1);
  for (const Entry& entry : entries_) ++next[pile_of(entry) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  const std::vector<Entry> unsorted = entries_;
  for (const Entry& entry : unsorted) entries_[next[pile_of(entry)]++] = entry;
  uint32_t first = 0;
  for (const uint32_t end : next) {
    std::sort(entries_.begin() + std::exchange(first, end), entries_.begin() + end,
              [](const Entry& a, const Entry& b) {
                return std::tie(a.key, a.start, a.size) < std::tie(b.key, b.start, b.size);
              });
  }
}

absl::Status ExternalSorter::Spill() {
  if (file_ == nullptr) {
    std::string path = TemporaryFolder() + "/oncesink-XXXXXX";
    const int made = mkstemp(path.data());
    if (made < 0) return TemporaryFileFailure();
    unlink(path.c_str());
    file_.reset(fdopen(made, "w+"));
  }
  Sort();
  const int64_t from = runs_.empty() ? 0 : runs_.back().until;
  Run& run = runs_.emplace_back(from, from);
  std::string block;
  for (const Entry& entry : entries_) {
    block.append(reinterpret_cast<const char*>(&entry.key), sizeof entry.key);
    block.append(reinterpret_cast<const char*>(&entry.size), sizeof entry.size);
    block.append(bytes_, entry.start, entry.size);
    if (block.size() < kBytesPerWrite && &entry != &entries_.back()) continue;
    if (std::fwrite(block.data(), block.size(), 1, file_.get()) != 1) return TemporaryFileFailure();
    run.until += std::ssize(block);
    block.clear();
  }
  entries_.clear();
  bytes_.clear();
  return std::fflush(file_.get()) == 0 ? absl::OkStatus() : TemporaryFileFailure();
}

absl::Status ExternalSorter::Drain(Visit visit) {
  const auto free_memory = [this] {
    std::vector<Entry>().swap(entries_);
    std::string().swap(bytes_);
  };
  const absl::Cleanup reset = [&] {
    free_memory();
    file_.reset();
    runs_.clear();
    size_ = 0;
  };
  if (!runs_.empty()) {
    RETURN_IF_ERROR(Spill());
    free_memory();
    return Merge(visit);
  }
  Sort();
  for (const Entry& entry : entries_)
    RETURN_IF_ERROR(visit(entry.key, std::string_view(bytes_).substr(entry.start, entry.size)));
  return absl::OkStatus();
}

absl::Status ExternalSorter::Merge(Visit visit) {
  const size_t bytes_per_read =
      std::clamp(memory_bytes_ / runs_.size(), kFewestBytesPerRead, kMostBytesPerRead);
  std::vector<RunReader> readers;
  readers.reserve(runs_.size());
  std::vector<RunReader*> heap;
  for (const Run& run : runs_) {
    heap.push_back(&readers.emplace_back(fileno(file_.get()), run, bytes_per_read));
    if (!heap.back()->Advance()) return TemporaryFileFailure();
  }
  const auto comes_later = [](const RunReader* a, const RunReader* b) {
    return std::tie(a->key(), a) > std::tie(b->key(), b);
  };
  std::ranges::make_heap(heap, comes_later);
  while (!heap.empty()) {
    std::ranges::pop_heap(heap, comes_later);
    RunReader& first = *heap.back();
    RETURN_IF_ERROR(visit(first.key(), first.bytes()));
    if (first.is_at_end()) {
      heap.pop_back();
      continue;
    }
    if (!first.Advance()) return TemporaryFileFailure();
    std::ranges::push_heap(heap, comes_later);
  }
  return absl::OkStatus();
}

}  // namespace oncesink
