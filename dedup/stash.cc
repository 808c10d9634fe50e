#include "dedup/stash.h"

#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace oncesink {

absl::StatusOr<std::unique_ptr<Stash>> Stash::Make(const std::filesystem::path& path) {
  auto stash = std::make_unique<Stash>();
  stash->path_ = path;
  stash->file_.reset(std::fopen(path.c_str(), "w+e"));
  if (stash->file_ == nullptr || unlink(path.c_str()) != 0) return stash->Failure();
  return stash;
}

absl::Status Stash::Failure() const {
  return absl::InternalError(
      absl::StrCat(path_.string(), ": ", std::generic_category().message(errno)));
}

void Stash::Add(const Window::Entry& entry) {
  buffers_[static_cast<uint8_t>(entry.fingerprint.bytes.front())].push_back(entry);
  ++buffered_;
  newest_s_ = std::max(newest_s_, entry.committed_s);
}

absl::Status Stash::Flush() {
  std::array<size_t, kParts + 1>& starts = starts_.emplace_back();
  for (size_t part = 0; part < kParts; ++part) {
    const std::vector<Window::Entry> entries = std::exchange(buffers_[part], {});
    starts[part] = flushed_;
    flushed_ += entries.size();
    if (!entries.empty() && std::fwrite(entries.data(), sizeof(Window::Entry), entries.size(),
                                        file_.get()) != entries.size())
      return Failure();
  }
  starts.back() = flushed_;
  buffered_ = 0;
  return std::fflush(file_.get()) == 0 ? absl::OkStatus() : Failure();
}

absl::Status Stash::ForEachInOrder(size_t part, Visit visit) const {
  size_t count = 0;
  for (const auto& starts : starts_) count += starts[part + 1] - starts[part];
  std::vector<Window::Entry, Pages<Window::Entry>> entries(count);
  Window::Entry* next = entries.data();
  for (const auto& starts : starts_) {
    const size_t some = starts[part + 1] - starts[part];
    const size_t bytes = some * sizeof(Window::Entry);
    const auto from = static_cast<off_t>(starts[part] * sizeof(Window::Entry));
    if (std::cmp_not_equal(pread(fileno(file_.get()), next, bytes, from), bytes)) return Failure();
    next += some;
  }

  std::ranges::sort(entries, [](const Window::Entry& a, const Window::Entry& b) {
    const auto [first, second] = std::pair(a.fingerprint.rank(), b.fingerprint.rank());
    return first != second ? first < second : a.committed_s > b.committed_s;
  });
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && entries[end].fingerprint == entries[first].fingerprint) ++end;
    RETURN_IF_ERROR(visit({&entries[first], end - first}));
  }
  return absl::OkStatus();
}

}  // namespace oncesink
