#include "idempotency/ledger/replay_queue.h"

#include "base/bytes.h"

namespace oncesink {

std::string PackReplays(const ReplayQueue& queue) {
  std::string packed;
  if (queue == ReplayQueue()) return packed;
  for (const int64_t number :
       {queue.rounds, std::to_underlying(queue.reread_from), queue.reread_ms})
    AppendSignedVarint(number, packed);
  AppendSized(queue.plan, packed);
  for (const ReplayQueue::Run& run : queue.runs) {
    AppendSized(run.topic_id, packed);
    for (const int64_t number :
         {std::to_underlying(run.from), std::to_underlying(run.until), run.round})
      AppendSignedVarint(number, packed);
  }
  return packed;
}

std::optional<ReplayQueue> UnpackReplays(std::string_view packed) {
  ReplayQueue queue;
  if (packed.empty()) return queue;
  ByteReader in(packed);
  queue.rounds = in.SignedVarint();
  queue.reread_from = NextOffset{in.SignedVarint()};
  queue.reread_ms = in.SignedVarint();
  queue.plan = in.Sized();
  // A braced list is evaluated in order.
  while (in.has_more()) {
    queue.runs.push_back({std::string(in.Sized()), NextOffset{in.SignedVarint()},
                          NextOffset{in.SignedVarint()}, in.SignedVarint()});
  }
  if (!in.ok()) return std::nullopt;
  return queue;
}

}  // namespace oncesink
