#include "clients/redis/sentinels.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/text.h"

namespace oncesink::redis {
namespace {

constexpr absl::Duration kSentinelTimeout = absl::Seconds(1);
// One that is frozen would otherwise cost a timeout at every poll.
constexpr absl::Duration kShunSentinelFor = absl::Seconds(15);

}  // namespace

Sentinels::Sentinels(const Settings& settings) : master_(settings.sentinel.master) {
  const Settings own = {.url = {settings.uses_tls() ? "rediss://" : "redis://"},
                        .user = settings.sentinel.user,
                        .password = settings.sentinel.password,
                        .tls = settings.tls,
                        .timeout = kSentinelTimeout};
  for (const Node& node : settings.sentinel.addresses)
    sentinels_.push_back({std::make_unique<Connection>(own, node)});
}

// During a failover, only the second command names the new primary yet.
absl::StatusOr<Sentinels::Opinion> Sentinels::Ask(Connection& sentinel) const {
  sentinel.Queue({"SENTINEL", "MASTER", master_});
  sentinel.Queue({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", master_});
  const absl::StatusOr<std::vector<Reply>> replies = sentinel.Flush();
  if (replies.status().message().contains("No such master"))
    return NeedsOperator("they know no master named ", Quoted(master_), "; mend sentinel.master");
  if (replies.status().message().contains("unknown command"))
    return NeedsOperator("sentinel.addresses names a server that is no Sentinel");
  RETURN_IF_ERROR(replies.status());
  const std::vector<Reply>& facts = (*replies)[0].items;
  const std::vector<Reply>& address = (*replies)[1].items;
  Opinion opinion;
  if (address.size() != 2 || !absl::SimpleAtoi(address[1].text, &opinion.primary.port))
    return Unavailable("a Sentinel has named no primary");
  opinion.primary.host = address[0].text;
  for (size_t i = 0; i + 1 < facts.size(); i += 2) {
    if (facts[i].text == "config-epoch")
      std::ignore = absl::SimpleAtoi(facts[i + 1].text, &opinion.epoch);
  }
  return opinion;
}

absl::StatusOr<Node> Sentinels::FindPrimary() {
  ASSIGN_OR_RETURN(Opinion best, Poll());
  if (best.epoch < latest_epoch_) {
    // Those that knew better are being left out, unless the Sentinels were set up anew.
    for (Sentinel& sentinel : sentinels_) sentinel.shunned_until = -absl::InfiniteDuration();
    ASSIGN_OR_RETURN(best, Poll());
  }
  latest_epoch_ = best.epoch;
  return best.primary;
}

absl::StatusOr<Sentinels::Opinion> Sentinels::Poll() {
  const absl::Duration now = clock_.Steady();
  const auto is_shunned = [now](const Sentinel& one) { return now < one.shunned_until; };
  const bool asks_all = std::ranges::all_of(sentinels_, is_shunned);
  std::optional<Opinion> best;
  absl::Status failure = asks_all || std::ranges::none_of(sentinels_, is_shunned)
                             ? absl::OkStatus()
                             : Unavailable("they do not answer");
  for (Sentinel& sentinel : sentinels_) {
    if (!asks_all && is_shunned(sentinel)) continue;
    const absl::StatusOr<Opinion> opinion = Ask(*sentinel.connection);
    sentinel.shunned_until = opinion.ok() ? now : now + kShunSentinelFor;
    if (opinion.ok() && (!best || opinion->epoch > best->epoch)) best = *opinion;
    // The config is known to be wrong only if all of them say so.
    if (failure.ok() || OutcomeOf(opinion.status()) == Outcome::kUnavailable)
      failure = opinion.status();
  }
  if (best) return *best;
  return At("the Sentinels", failure);
}

void Sentinels::Interrupt() {
  for (const Sentinel& sentinel : sentinels_) sentinel.connection->Interrupt();
}

}  // namespace oncesink::redis
