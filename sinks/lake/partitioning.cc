#include "sinks/lake/partitioning.h"

#include <bit>
#include <limits>

#include "absl/time/civil_time.h"
#include "sinks/lake/cell.h"

namespace oncesink::lake {
namespace {

using By = PartitionField::Transform;

constexpr int64_t kMicrosPerHour = int64_t{3600} * 1'000'000;

// It is the 32-bit MurmurHash3 with seed 0, which none of our libraries exports.
uint32_t Murmur3(std::string_view bytes) {
  const auto mix = [](std::string_view block) {
    return std::rotl(NumberIn<uint32_t>(block) * 0xCC9E2D51U, 15) * 0x1B873593U;
  };
  const auto size = static_cast<uint32_t>(bytes.size());
  uint32_t hash = 0;
  for (; bytes.size() >= 4; bytes.remove_prefix(4))
    hash = std::rotl(hash ^ mix(bytes), 13) * 5 + 0xE6546B64U;
  hash ^= (bytes.empty() ? 0 : mix(bytes)) ^ size;
  hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
  hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
  return hash ^ hash >> 16;
}

// The result is never negative, so what is derived from it rounds down also before 1970.
Int128 Remainder(Int128 number, int64_t by) { return (number % by + by) % by; }

int32_t BucketOf(const Field& source, std::string_view cell, int32_t buckets) {
  std::string bytes;
  if (source.kind == Field::Kind::kDecimal) {
    cell = bytes = BigEndianOfDecimal(cell);
  } else if (source.kind == Field::Kind::kInt32 || source.kind == Field::Kind::kDate) {
    AppendCellOf<int64_t>(NumberIn<int32_t>(cell), bytes);
    cell = bytes;
  }
  return static_cast<int32_t>((Murmur3(cell) & std::numeric_limits<int32_t>::max()) % buckets);
}

// The lowest numbers wrap, as they do in the readers.
template <typename Number>
void RoundDown(int32_t width, std::string& cell) {
  const auto number = static_cast<Int128>(NumberIn<Number>(cell));
  cell.clear();
  AppendCellOf(static_cast<Number>(number - Remainder(number, width)), cell);
}

void Truncate(const Field& source, int32_t width, std::string& cell) {
  if (source.kind == Field::Kind::kInt32) return RoundDown<int32_t>(width, cell);
  if (source.kind == Field::Kind::kInt64) return RoundDown<int64_t>(width, cell);
  if (source.kind == Field::Kind::kDecimal) return RoundDown<Int128>(width, cell);
  for (size_t i = 0; i < cell.size(); ++i) {
    const bool continues = source.kind == Field::Kind::kString && (cell[i] & 0xC0) == 0x80;
    if (!continues && width-- == 0) cell.resize(i);
  }
}

int64_t PeriodOf(By transform, const Field& source, std::string_view cell) {
  const int64_t micros = source.kind == Field::Kind::kDate
                             ? NumberIn<int32_t>(cell) * 24 * kMicrosPerHour
                             : NumberIn<int64_t>(cell);
  const int64_t period = transform == By::kHour ? kMicrosPerHour : 24 * kMicrosPerHour;
  const auto count = static_cast<int64_t>((micros - Remainder(micros, period)) / period);
  if (transform == By::kHour || transform == By::kDay) return count;
  const absl::CivilDay day = absl::CivilDay(1970, 1, 1) + count;
  return transform == By::kYear ? day.year() - 1970 : (day.year() - 1970) * 12 + day.month() - 1;
}

}  // namespace

bool CanTransform(const PartitionField& partition, const Field& source) {
  using enum Field::Kind;
  const auto is_among = [&](std::initializer_list<Field::Kind> kinds) {
    return std::ranges::contains(kinds, source.kind);
  };
  if (partition.transform == By::kBucket)
    return source.is_leaf() && !is_among({kBoolean, kFloat, kDouble});
  if (partition.transform == By::kTruncate)
    return is_among({kInt32, kInt64, kDecimal, kString, kBinary});
  if (partition.transform == By::kHour) return is_among({kTimestamp, kInstant});
  return partition.takes_times() ? is_among({kDate, kTimestamp, kInstant}) : source.is_leaf();
}

Field ResultOf(const PartitionField& partition, const Layout& layout) {
  Field result = {.kind =
                      partition.transform == By::kDay ? Field::Kind::kDate : Field::Kind::kInt32};
  const Field* source = layout.Find(partition.source);
  if (!partition.takes_times() && partition.transform != By::kBucket && source != nullptr &&
      source->is_leaf())
    result = *source;
  result.name = partition.name;
  result.id = partition.id;
  return result;
}

void Transform(const PartitionField& partition, const Field& source, std::string& cell) {
  if (partition.transform == By::kIdentity) return;
  if (partition.transform == By::kTruncate) return Truncate(source, partition.parameter, cell);
  const auto number = static_cast<int32_t>(partition.transform == By::kBucket
                                               ? BucketOf(source, cell, partition.parameter)
                                               : PeriodOf(partition.transform, source, cell));
  cell.clear();
  AppendCellOf(number, cell);
}

}  // namespace oncesink::lake
