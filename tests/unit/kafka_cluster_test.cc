#include "connector/source/kafka_cluster.h"

#include "librdkafka/rdkafka_mock.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

constexpr int16_t kOffsetFetchApi = 9;

// These are librdkafka's embedded brokers, since a real group cannot be moved at will.
class MovingGroupTest : public testing::Test {
 protected:
  void SetUp() override {
    host_ = *kafka::Client::Create({.log = Log(), .fixed = {{"test.mock.num.brokers", "2"}}});
    brokers_ = rd_kafka_handle_mock_cluster(host_->get());
    rd_kafka_mock_topic_create(brokers_, "orders", 1, 1);
    rd_kafka_mock_coordinator_set(brokers_, "group", "g", 1);
    const std::string address = rd_kafka_mock_cluster_bootstraps(brokers_);
    cluster_ = *KafkaCluster::Create({{"bootstrap.servers", {address}}}, Log());
  }

  void DisownTheGroupOnce(int32_t broker) {
    rd_kafka_mock_broker_push_request_error_rtts(brokers_, broker, kOffsetFetchApi, 1,
                                                 RD_KAFKA_RESP_ERR_NOT_COORDINATOR, 0);
  }

  absl::Status Ask() { return cluster_->GroupOffsets("g", {{"orders", 0}}).status(); }

  std::unique_ptr<kafka::Client> host_;
  rd_kafka_mock_cluster_t* brokers_ = nullptr;
  std::unique_ptr<KafkaCluster> cluster_;
};

TEST_F(MovingGroupTest, ABrokerThatDisownsTheGroupIsAnOutage) {
  DisownTheGroupOnce(1);
  EXPECT_TRUE(absl::IsUnavailable(Ask()));
  EXPECT_EQ(Ask(), absl::OkStatus());
}

TEST_F(MovingGroupTest, TheNextQuestionGoesToTheNewCoordinator) {
  EXPECT_EQ(Ask(), absl::OkStatus());
  rd_kafka_mock_coordinator_set(brokers_, "group", "g", 2);
  DisownTheGroupOnce(1);
  EXPECT_EQ(Ask(), absl::OkStatus());
}

}  // namespace
}  // namespace oncesink
