#include "idempotency/ledger/replay_queue.h"

#include "absl/strings/strip.h"
#include "base/bytes.h"

namespace oncesink {
namespace {

// No topic's ID begins with it.
constexpr std::string_view kStateMark = "~";

}  // namespace

std::string PackReplays(const ReplayQueue& queue, std::string_view sink_state) {
  std::string packed;
  if (queue == ReplayQueue() && sink_state.empty()) return packed;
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
  if (!sink_state.empty()) AppendSized(absl::StrCat(kStateMark, sink_state), packed);
  return packed;
}

std::optional<ReplayQueue> UnpackReplays(std::string_view packed, std::string* sink_state) {
  ReplayQueue queue;
  if (packed.empty()) return queue;
  ByteReader in(packed);
  queue.rounds = in.SignedVarint();
  queue.reread_from = NextOffset{in.SignedVarint()};
  queue.reread_ms = in.SignedVarint();
  queue.plan = in.Sized();
  // A braced list is evaluated in order.
  while (in.has_more()) {
    std::string_view text = in.Sized();
    if (!in.has_more() && sink_state != nullptr && absl::ConsumePrefix(&text, kStateMark)) {
      *sink_state = text;
      break;
    }
    queue.runs.push_back({std::string(text), NextOffset{in.SignedVarint()},
                          NextOffset{in.SignedVarint()}, in.SignedVarint()});
  }
  if (!in.ok()) return std::nullopt;
  return queue;
}

}  // namespace oncesink
