#include "idempotency/ledger/position.h"

#include <algorithm>

#include "base/bytes.h"

namespace oncesink {

NextOffset UnfinishedEnd(const Position& position) {
  return std::max(position.next,
                  NextOffset{static_cast<int64_t>(ByteReader(position.plan).Varint())});
}

// The negative generation gives each round idempotency keys of its own.
Position StandInFor(const Position& stored) {
  const ReplayQueue::Run& run = stored.replays.runs.front();
  return {.partition = stored.partition,
          .topic_id = run.topic_id,
          .next = run.from,
          .time_ms = stored.time_ms,
          .generation = -run.round,
          .plan = stored.replays.plan,
          .sink_state = stored.sink_state};
}

Position AfterReplay(Position stored, const Position& reached) {
  // Each letter has been counted once already, as rejected.
  stored.counts += reached.counts;
  stored.counts.rejected -= reached.counts.read();
  stored.sink_state = reached.sink_state;
  ReplayQueue& replays = stored.replays;
  replays.plan = HasUnfinished(reached) ? reached.plan : "";
  replays.runs.front().from = reached.next;
  if (reached.next >= replays.runs.front().until) replays.runs.erase(replays.runs.begin());
  return stored;
}

}  // namespace oncesink
