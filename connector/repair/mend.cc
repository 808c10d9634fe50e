// The part of Repair that gives a dead letter another value.

#include "connector/repair/repair.h"
#include "connector/source/list_reader.h"
#include "connector/task/intake.h"
#include "record/formats/registry.h"

namespace oncesink {
namespace {

constexpr absl::Duration kLongestWaitForSchema = absl::Seconds(30);

}  // namespace

absl::StatusOr<DeadLetter> Repair::PlanMending(const RecordPlace& place, std::string value) {
  std::vector<DeadLetter> found;
  RETURN_IF_ERROR(
      ledger_.ScanDeadLetters({place.partition, place.offset}, [&](const DeadLetter& letter) {
        const bool is_there = RecordPlace{letter.partition, letter.offset} == place;
        if (is_there) found.push_back(letter);
        return is_there;
      }));
  if (found.empty()) return NotALetter(place);
  if (found.size() > 1)
    return BadData("the topic was recreated, and both logs have a dead letter at ",
                   found[0].place(), "; send the mended value to the topic as a new record");
  DeadLetter letter = std::move(found[0]);
  if (!letter.FindMendedHeader())
    letter.packed_headers += PackHeaders({{kMendedHeader, letter.value}});
  letter.value = std::move(value);
  return letter;
}

absl::StatusOr<std::string> PreviewMended(const ConnectorConfig& config, const DeadLetter& letter,
                                          Sink& sink) {
  ASSIGN_OR_RETURN(std::vector<Header> headers, UnpackHeaders(letter.packed_headers));
  headers.pop_back();
  ListReader reader;
  reader.Assign({{.offset = letter.offset,
                  .timestamp_ms = letter.timestamp_ms,
                  .key_bytes = letter.key,
                  .value_bytes = letter.value,
                  .headers = headers}},
                After(letter.offset));
  const SystemClock clock;
  std::optional<Registry> schemas;
  if (config.registry) schemas.emplace(*config.registry);
  Intake intake(config, reader, schemas ? &*schemas : nullptr, clock);
  const Position position = {letter.partition, letter.topic_id, Before(letter.offset)};
  intake.Start({position});
  if (letter.fingerprint) intake.ImposeIds({{letter.offset, *letter.fingerprint}});
  for (const absl::Time deadline = absl::Now() + kLongestWaitForSchema; !intake.Fill();) {
    if (!intake.pause().message().empty()) return intake.pause();
    if (absl::Now() > deadline) return Unavailable("the schema registry has not answered");
    absl::SleepFor(absl::Milliseconds(5));
  }
  const Pending pending = intake.lane(0).Peek(1);
  const Arrival& arrival = pending.arrivals.at(0);
  absl::StatusOr<std::string> effect = "";
  if (!arrival.reason.empty()) {
    effect = BadData(arrival.reason);
  } else if (arrival.verdict == Verdict::kWrite) {
    effect = sink.Preview(arrival.record, position);
  }
  if (IsBadData(effect.status()))
    return BadData("the mended value would be rejected too: ",
                   arrival.record.Conceal(effect.status().message()));
  if (effect.ok() && effect->empty())
    return BadData("the mended value would be filtered; to drop the letter, purge it");
  return effect;
}

}  // namespace oncesink
