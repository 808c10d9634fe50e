#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "clients/kafka/client.h"
#include "clients/kafka/topic.h"

namespace oncesink::kafka {

// What a writer must know about a topic.
struct TopicSettings {
  Topic topic;
  bool are_known = true;  // Some brokers do not tell. The rest is then a guess.
  std::string cleanup_policy;
  int64_t max_batch_bytes = 0;
  // Kafka deletes no record that is younger. It is zero where the size of the log decides too.
  absl::Duration retention;
};

// Returns a warning for a topic that must be compacted, and whose settings are not known.
inline std::string UnknownPolicyWarning(std::string_view topic) {
  return absl::StrCat("the brokers do not tell the settings of topic ", topic,
                      "; make sure that its cleanup.policy is compact, or Kafka will delete what "
                      "the worker keeps there");
}

// A topic to make.
struct NewTopic {
  static constexpr int32_t kBrokersDefault = -1;

  std::string name;
  int32_t partitions = kBrokersDefault;
  Client::Values settings;
  Client::Values optional_settings;  // Settings that are left out if the cluster refuses them.
};

// Requests to a cluster. Each blocks for a bounded time. It is thread-safe.
class Admin {
 public:
  using Send = absl::FunctionRef<void(rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>;

  // `interrupted` fails the current calls and all later ones.
  static absl::StatusOr<std::unique_ptr<Admin>> Create(Client::Setup setup,
                                                       const std::atomic<bool>& interrupted);

  // The handle may serve other Admins too. `interrupted` fails only this one's calls.
  Admin(std::shared_ptr<Client> client, const std::atomic<bool>& interrupted)
      : interrupted_(interrupted), client_(std::move(client)) {}

  absl::StatusOr<std::string> ClusterId();
  absl::StatusOr<std::vector<std::string>> ListTopics();
  // Returns the topics in order, without those that do not exist. A refusal advises granting
  // `rights`.
  absl::StatusOr<std::vector<Topic>> Describe(absl::Span<const std::string> topics,
                                              std::string_view rights = "Read");
  // Returns nothing if the topic does not exist.
  absl::StatusOr<std::optional<TopicSettings>> SettingsOf(const std::string& topic);
  // Makes the topic unless it exists, and waits until its partitions have leaders. It gets three
  // replicas, of which a write needs two, unless the cluster refuses; then it gets the defaults.
  absl::StatusOr<TopicSettings> Ensure(const NewTopic& topic);
  // Waits until the brokers no longer list it.
  absl::Status DeleteTopic(const std::string& name);
  // Fails unless the principal may do this to the topic.
  absl::Status CheckRight(const std::string& topic, rd_kafka_AclOperation_t operation);

  absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition> partitions, Edge edge);
  // Leaves out the partitions that have no record so late.
  absl::StatusOr<Offsets> OffsetsAt(absl::Span<const Partition> partitions, absl::Time time);

  // Sends any other admin request, and waits for its result. It is Unimplemented if the request is
  // one that managed services may not serve, and this one does not.
  absl::StatusOr<Event> Ask(rd_kafka_admin_op_t operation, Send send);
  absl::Status Failure(rd_kafka_resp_err_t code, std::string_view about = "",
                       std::string_view rights = "Read");
  Client& client() { return *client_; }
  bool interrupted() const { return interrupted_; }

 private:
  using Metadata = Owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy>;

  absl::StatusOr<Offsets> ListOffsets(absl::Span<const Partition> partitions, int64_t what,
                                      bool committed);
  absl::StatusOr<Offsets> AskLeaders(absl::Span<const Partition> partitions, int64_t what,
                                     bool committed, bool& is_moving);
  absl::Status FindStandIn();
  absl::StatusOr<Metadata> AskForMetadata(bool all_topics);
  absl::StatusOr<Event> AskAbout(absl::Span<const std::string> topics, bool with_rights);
  absl::Status CreateTopic(const NewTopic& topic);
  absl::StatusOr<Event> AskToCreate(const NewTopic& topic, bool replicated, bool with_wishes);

  const std::atomic<bool>& interrupted_;
  const std::shared_ptr<Client> client_;
  std::atomic<bool> knows_controller_ = false;
  std::atomic<int32_t> stand_in_ = -1;  // The broker to ask where there is no controller.
};

// An Admin that is made when first needed. One thread at a time uses it.
class LazyAdmin {
 public:
  LazyAdmin(Client::Setup setup, const std::atomic<bool>& interrupted)
      : setup_(std::move(setup)), interrupted_(interrupted) {}

  absl::StatusOr<Admin*> Get() {
    if (admin_ == nullptr) {
      ASSIGN_OR_RETURN(admin_, Admin::Create(setup_, interrupted_));
    }
    return admin_.get();
  }

 private:
  const Client::Setup setup_;
  const std::atomic<bool>& interrupted_;
  std::unique_ptr<Admin> admin_;
};

}  // namespace oncesink::kafka
