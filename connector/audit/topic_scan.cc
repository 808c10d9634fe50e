#include "connector/audit/topic_scan.h"

#include "connector/source/kafka_reader.h"
#include "connector/source/range_reader.h"
#include "connector/task/intake.h"
#include "record/formats/registry.h"

namespace oncesink::audit {
namespace {

// So few stay in the processor's cache.
constexpr BatchLimits kScanBatch = {.max_records = 1024, .max_bytes = 8 << 20};
constexpr absl::Duration kLongestScanSilence = absl::Seconds(30);

// A reader's advice is for a worker, whose position is at stake.
absl::Status WithoutAdvice(const absl::Status& failure) {
  if (!failure.message().contains("no longer has what follows")) return failure;
  return Unavailable("Kafka has deleted records while they were read; run the command again");
}

}  // namespace

absl::StatusOr<bool> ScanTopics(const ConnectorConfig& config, absl::Span<const Range> ranges,
                                VisitArrivals visit, absl::Time deadline) {
  ConnectorConfig own = config;
  own.batch = kScanBatch;
  std::vector<Position> from;
  std::vector<NextOffset> ends;
  for (const Range& range : ranges) {
    from.push_back({.partition = range.partition, .next = range.from});
    ends.push_back(range.until);
  }
  const SystemClock clock;
  std::optional<Registry> schemas;
  if (own.registry) schemas.emplace(*own.registry);
  KafkaReader kafka(own, nullptr);
  RangeReader reader(kafka, std::move(ends));
  Intake intake(own, reader, schemas ? &*schemas : nullptr, clock);
  intake.Start(from);
  const auto total = static_cast<double>(reader.offsets_left());

  LaneBuffers& lane = intake.lane(0);
  for (absl::Time heard_at = absl::Now();;) {
    const bool has_read = intake.Fill();
    RETURN_IF_ERROR(WithoutAdvice(intake.failure()));
    if (!intake.pause().message().empty()) return intake.pause();
    const bool is_done = reader.is_done() && intake.pause().ok();
    const bool is_late = absl::Now() >= deadline;
    while (!lane.empty() && (is_done || is_late || lane.is_full())) {
      const Pending pending = lane.Peek(kScanBatch.max_records);
      RETURN_IF_ERROR(
          visit(pending.arrivals, 1 - static_cast<double>(reader.offsets_left()) / total));
      lane.Release(pending.arrivals.size(), /*whole=*/true);
    }
    if (is_done || is_late) return is_done;
    if (has_read) {
      heard_at = absl::Now();
    } else if (absl::Now() - heard_at > kLongestScanSilence) {
      return Unavailable("Kafka did not send the records");
    } else {
      absl::SleepFor(absl::Milliseconds(1));
    }
  }
}

}  // namespace oncesink::audit
