#pragma once

#include <future>
#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "clients/redis/connection.h"
#include "clients/redis/slots.h"

namespace oncesink::redis {

// The primaries of a Redis Cluster. After any failure it learns the slots' owners anew. One thread
// at a time uses it, but any may call Interrupt.
class Cluster {
 public:
  // Commands that do not depend on each other, since a redirected one is overtaken by the rest.
  struct Work {
    // Adds a copy of a command, whose key comes right after its name.
    void Add(std::initializer_list<std::string_view> words) {
      commands.AddCopy(words);
      slots.push_back(SlotOf(words.begin()[1]));
    }

    Commands commands;
    std::vector<Slot> slots;  // There is one for each command.
    std::string_view script;  // If it is set, all the commands are an EVALSHA of it.
    int64_t wait_replicas = 0;
  };

  explicit Cluster(Settings settings) : settings_(std::move(settings)) {}

  // Sends each command to its slot's owner, to all nodes at once, and follows redirects. It waits
  // for a slot that is moving. After a failure, any of the commands may have run.
  absl::StatusOr<std::vector<Reply>> Run(const Work& work);
  // These two do the same on a thread of its own. Any other call waits until that has ended.
  void Start(Work work);
  absl::StatusOr<std::vector<Reply>> Finish() { return started_.get(); }

  // Asks who owns the slots now. Returns a connection to each owner, which lasts until the next
  // call.
  absl::StatusOr<std::vector<Connection*>> FindPrimaries();
  // Returns each slot's owner, as the cluster has last told it.
  std::vector<Node> owners() const;

  void Interrupt();

 private:
  // A command that is yet to be answered.
  struct Pending {
    uint32_t index = 0;
    Connection* importer = nullptr;  // An ASK has sent it there.
  };

  Connection& ConnectionTo(const Node& node);
  std::set<Node> primaries() const;
  void AskLast(const Node& node);
  absl::Status LearnOwners();
  absl::Status AskForOwners(const Node& node);
  void AwaitStarted() const;
  absl::StatusOr<std::vector<Reply>> RunNow(const Work& work);
  absl::Status RunUntilAnswered(const Work& work, std::vector<Reply>& replies);
  absl::Status RunOn(Connection& node, const Work& work, absl::Span<const Pending> share,
                     std::vector<Reply>& replies) const;
  absl::StatusOr<Pending> Redirect(const Work& work, const Connection& from, Pending command,
                                   const std::string& error);

  const Settings settings_;
  absl::Mutex mutex_;
  std::map<Node, std::unique_ptr<Connection>> connections_ ABSL_GUARDED_BY(mutex_);
  bool is_interrupted_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<Connection*> owner_of_;  // It is by slot, and empty while they are not known.
  std::vector<Node> to_ask_;           // These may know the owners. The likeliest is first.
  // It comes last, since its thread uses the rest.
  std::future<absl::StatusOr<std::vector<Reply>>> started_;
};

}  // namespace oncesink::redis
