#include "base/arena.h"

#include "base/prefetch.h"

namespace oncesink {
namespace {

constexpr size_t kBlockSize = 256 << 10;
constexpr size_t kPrefetchDistance = 2048;
constexpr size_t kAlignment = 8;

std::unique_ptr<char[]> Padded(size_t size) {
  return std::make_unique_for_overwrite<char[]>(size + Arena::kPadding);
}

}  // namespace

char* Arena::Allocate(size_t size) {
  size = (size + kAlignment - 1) / kAlignment * kAlignment;
  bytes_used_ += size;
  if (size > kBlockSize / 8) return oversized_.emplace_back(Padded(size)).get();
  if (size >= left_in_block_) {
    if (blocks_used_++ == blocks_.size()) blocks_.push_back(Padded(kBlockSize));
    left_in_block_ = kBlockSize;
  }
  char* piece = blocks_[blocks_used_ - 1].get() + (kBlockSize - left_in_block_);
  left_in_block_ -= size;
  // Another core has read this block since it was last written.
  PrefetchForWriting(piece, kPrefetchDistance, size);
  return piece;
}

void Arena::Clear() {
  oversized_.clear();
  held_.clear();
  blocks_used_ = left_in_block_ = bytes_used_ = 0;
}

}  // namespace oncesink
