#pragma once

#include "absl/log/check.h"
#include "clients/kafka/scan.h"
#include "tests/support/sink_contract.h"

namespace oncesink {

// A prefix for topics on the real broker, which are deleted afterwards.
class ScratchTopics {
 public:
  ~ScratchTopics() {
    for (const std::string& name : admin_->ListTopics().value()) {
      if (!name.starts_with(prefix_)) continue;
      const Owned<rd_kafka_DeleteTopic_t, rd_kafka_DeleteTopic_destroy> request(
          rd_kafka_DeleteTopic_new(name.c_str()));
      CHECK_OK(admin_->Ask(RD_KAFKA_ADMIN_OP_DELETETOPICS, [&](auto* options, auto* queue) {
        auto* one = request.get();
        rd_kafka_DeleteTopics(admin_->client().get(), &one, 1, options, queue);
      }));
    }
  }

  const std::string& prefix() const { return prefix_; }
  const kafka::Properties& properties() const { return properties_; }
  kafka::Admin& admin() { return *admin_; }

 private:
  const std::string prefix_ = UniqueName();
  const kafka::Properties properties_ = {
      {"bootstrap.servers", {ServiceAddress("KAFKA_BOOTSTRAP")}}};
  const std::atomic<bool> never_ = false;
  std::unique_ptr<kafka::Admin> admin_ =
      kafka::Admin::Create(kafka::ScanningSetup(properties_, Log()), never_).value();
};

}  // namespace oncesink
