#include "clients/redis/cluster.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"

namespace oncesink::redis {
namespace {

constexpr absl::Duration kWaitForMovingSlot = absl::Milliseconds(5);
// A MOVED, an ASK and a missing script each take one round, and need no wait.
constexpr int kRoundsWithoutWait = 3;

// A node that does not know its own address leaves the host out.
Node NodeAt(std::string_view host, int64_t port, const Node& speaker) {
  return {host.empty() ? speaker.host : std::string(host), static_cast<int>(port)};
}

}  // namespace

Connection& Cluster::ConnectionTo(const Node& node) {
  const absl::MutexLock lock(mutex_);
  std::unique_ptr<Connection>& connection = connections_[node];
  if (connection == nullptr) connection = std::make_unique<Connection>(settings_, node);
  if (is_interrupted_) connection->Interrupt();
  return *connection;
}

void Cluster::Interrupt() {
  const absl::MutexLock lock(mutex_);
  is_interrupted_ = true;
  for (const auto& [node, connection] : connections_) connection->Interrupt();
}

absl::Status Cluster::AskForOwners(const Node& node) {
  const absl::StatusOr<Reply> ranges = ConnectionTo(node).Run({"CLUSTER", "SLOTS"});
  if (ranges.status().message().contains("cluster support disabled"))
    return NeedsOperator("Redis at ", node, " does not run in cluster mode; remove sink.cluster");
  RETURN_IF_ERROR(ranges.status());
  std::vector<Connection*> owner_of(kSlots);
  std::vector<Node> known = {node};
  for (const Reply& range : ranges->items) {
    // A range has its first and last slot, its primary, and then its replicas.
    for (size_t i = 2; i < range.items.size() && range.items[i].items.size() >= 2; ++i) {
      const Node named = NodeAt(range.items[i].items[0].text, range.items[i].items[1].number, node);
      if (!std::ranges::contains(known, named)) known.push_back(named);
      if (i > 2) continue;
      const int64_t end = std::clamp<int64_t>(range.items[1].number + 1, 0, kSlots);
      std::fill(owner_of.begin() + std::clamp<int64_t>(range.items[0].number, 0, end),
                owner_of.begin() + end, &ConnectionTo(named));
    }
  }
  if (std::ranges::contains(owner_of, nullptr))
    return Unavailable("Redis Cluster: some slots have no node");
  owner_of_ = std::move(owner_of);
  to_ask_ = std::move(known);
  const absl::MutexLock lock(mutex_);
  std::erase_if(connections_,
                [&](const auto& entry) { return !std::ranges::contains(to_ask_, entry.first); });
  return absl::OkStatus();
}

// A node that has failed may be cut off, and not know who has taken over.
void Cluster::AskLast(const Node& node) {
  std::ranges::stable_partition(to_ask_, [&](const Node& other) { return other != node; });
}

absl::Status Cluster::LearnOwners() {
  owner_of_.clear();
  std::vector<Node> nodes = to_ask_;
  ASSIGN_OR_RETURN(const std::vector<Node> seeds, settings_.Nodes());
  for (const Node& seed : seeds) {
    if (!std::ranges::contains(nodes, seed)) nodes.push_back(seed);
  }
  absl::Status failure;
  for (const Node& node : nodes) {
    absl::Status status = AskForOwners(node);
    if (status.ok()) return status;
    failure.Update(status);
  }
  return failure;
}

absl::StatusOr<std::vector<Connection*>> Cluster::FindPrimaries() {
  AwaitStarted();
  RETURN_IF_ERROR(LearnOwners());
  std::vector<Connection*> all;
  for (const Node& node : primaries()) all.push_back(&ConnectionTo(node));
  return all;
}

std::set<Node> Cluster::primaries() const {
  std::set<Node> nodes;
  for (size_t slot = 0; slot < owner_of_.size(); ++slot) {
    if (slot == 0 || owner_of_[slot] != owner_of_[slot - 1]) nodes.insert(owner_of_[slot]->node());
  }
  return nodes;
}

std::vector<Node> Cluster::owners() const {
  std::vector<Node> nodes;
  nodes.reserve(owner_of_.size());
  for (const Connection* owner : owner_of_) nodes.push_back(owner->node());
  return nodes;
}

// A node may have restarted or flushed its scripts, so the first command carries the script itself.
absl::Status Cluster::RunOn(Connection& node, const Work& work, absl::Span<const Pending> share,
                            std::vector<Reply>& replies) const {
  for (const Pending& pending : share) {
    if (pending.importer != nullptr) node.Queue({"ASKING"});
    const Command command = work.commands[pending.index];
    if (work.script.empty() || &pending != share.data()) {
      node.Queue(command);
      continue;
    }
    std::vector<std::string_view> whole = {"EVAL", work.script};
    whole.append_range(command.subspan(2));
    node.Queue(whole);
  }
  if (work.wait_replicas > 0) {
    node.Queue({"WAIT", absl::StrCat(work.wait_replicas),
                absl::StrCat(absl::ToInt64Milliseconds(settings_.timeout / 2))});
  }
  ASSIGN_OR_RETURN(std::vector<Reply> answers, node.FlushWithErrors());
  auto answer = answers.begin();
  for (const Pending& pending : share) {
    if (pending.importer != nullptr && (answer++)->is_error) return StatusOfError(answer[-1].text);
    replies[pending.index] = std::move(*answer++);
  }
  if (work.wait_replicas == 0) return absl::OkStatus();
  // A primary that has been demoted refuses it.
  if (answer->is_error) return Unavailable("Redis at ", node.node(), ": ", answer->text);
  if (answer->number >= work.wait_replicas) return absl::OkStatus();
  return Unavailable("only ", answer->number, " of ", work.wait_replicas, " replicas of ",
                     node.node(), " confirmed the last step");
}

// None of these errors has run anything.
absl::StatusOr<Cluster::Pending> Cluster::Redirect(const Work& work, const Connection& from,
                                                   Pending command, const std::string& error) {
  if (error.starts_with("NOSCRIPT")) return command;
  if (error.starts_with("TRYAGAIN")) return Pending{command.index};
  const std::vector<std::string_view> words = absl::StrSplit(error, ' ');
  const size_t colon = words.back().rfind(':');
  int port = 0;
  if ((words[0] != "MOVED" && words[0] != "ASK") || colon == std::string_view::npos ||
      !absl::SimpleAtoi(words.back().substr(colon + 1), &port))
    return StatusOfError(error);
  Connection& to = ConnectionTo(NodeAt(words.back().substr(0, colon), port, from.node()));
  if (words[0] == "ASK") return Pending{command.index, &to};
  owner_of_[work.slots[command.index]] = &to;
  return Pending{command.index};
}

absl::Status Cluster::RunUntilAnswered(const Work& work, std::vector<Reply>& replies) {
  if (owner_of_.empty()) RETURN_IF_ERROR(LearnOwners());
  std::vector<Pending> pending(work.commands.size());
  for (uint32_t i = 0; i < pending.size(); ++i) pending[i].index = i;
  absl::Time deadline = absl::InfiniteFuture();
  for (int round = 0; !pending.empty(); ++round) {
    if (round == 1) deadline = absl::Now() + settings_.timeout;
    if (absl::Now() > deadline)
      return Unavailable("Redis Cluster: slot ", work.slots[pending[0].index],
                         " is being moved, and its records wait until that has ended");
    if (round >= kRoundsWithoutWait) absl::SleepFor(kWaitForMovingSlot);

    std::map<Connection*, std::vector<Pending>> shares;
    for (const Pending& one : std::exchange(pending, {}))
      shares[one.importer != nullptr ? one.importer : owner_of_[work.slots[one.index]]].push_back(
          one);
    std::vector<std::future<absl::Status>> runs;
    runs.reserve(shares.size());
    for (const auto& [node, share] : shares) {
      runs.push_back(std::async(shares.size() > 1 ? std::launch::async : std::launch::deferred,
                                [&] { return RunOn(*node, work, share, replies); }));
    }
    absl::Status failure;
    auto run = runs.begin();
    for (const auto& [node, share] : shares) {
      const absl::Status status = (run++)->get();
      failure.Update(status);
      if (!status.ok()) AskLast(node->node());
    }
    RETURN_IF_ERROR(failure);
    for (const auto& [node, share] : shares) {
      for (const Pending& one : share) {
        if (!replies[one.index].is_error) continue;
        const absl::StatusOr<Pending> again = Redirect(work, *node, one, replies[one.index].text);
        if (!again.ok()) AskLast(node->node());
        ASSIGN_OR_RETURN(pending.emplace_back(), again);
      }
    }
  }
  return absl::OkStatus();
}

void Cluster::AwaitStarted() const {
  if (started_.valid()) started_.wait();
}

void Cluster::Start(Work work) {
  AwaitStarted();
  started_ =
      std::async(std::launch::async, [this, work = std::move(work)] { return RunNow(work); });
}

absl::StatusOr<std::vector<Reply>> Cluster::Run(const Work& work) {
  AwaitStarted();
  return RunNow(work);
}

absl::StatusOr<std::vector<Reply>> Cluster::RunNow(const Work& work) {
  std::vector<Reply> replies(work.commands.size());
  absl::Status status = RunUntilAnswered(work, replies);
  if (status.ok()) return replies;
  // A primary that has died sends no MOVED, and a name may now lead to another server.
  owner_of_.clear();
  const absl::MutexLock lock(mutex_);
  for (const auto& [node, connection] : connections_) connection->Close();
  return status;
}

}  // namespace oncesink::redis
