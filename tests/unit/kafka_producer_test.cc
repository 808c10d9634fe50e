#include "clients/kafka/producer.h"
#include "librdkafka/rdkafka_mock.h"
#include "tests/support/testing.h"

namespace oncesink {
namespace {

constexpr int16_t kEndTransactionApi = 26;

// Commits a record to librdkafka's embedded broker, since a real one fails so only in a rare race.
// The broker fails the commit with no reason, and gives `answer` to the abort.
Outcome CommitWhoseAbortGets(rd_kafka_resp_err_t answer) {
  const auto host =
      *kafka::Client::Create({.log = Log(), .fixed = {{"test.mock.num.brokers", "1"}}});
  rd_kafka_mock_cluster_t* brokers = rd_kafka_handle_mock_cluster(host->get());
  rd_kafka_mock_topic_create(brokers, "orders", 1, 1);
  rd_kafka_mock_push_request_errors(brokers, kEndTransactionApi, 2, RD_KAFKA_RESP_ERR_UNKNOWN,
                                    answer);

  const std::string address = rd_kafka_mock_cluster_bootstraps(brokers);
  const std::atomic<bool> interrupted = false;
  const auto producer =
      *kafka::Producer::Create({{{"bootstrap.servers", {address}}}, Log(), "writer"}, interrupted);
  EXPECT_EQ(producer->Begin(), absl::OkStatus());
  EXPECT_EQ(producer->Send({.topic = "orders", .value = "a"}), absl::OkStatus());
  return OutcomeOf(producer->Commit());
}

TEST(UnexplainedCommitTest, IsAFenceIfTheAbortIsFenced) {
  EXPECT_EQ(CommitWhoseAbortGets(RD_KAFKA_RESP_ERR_PRODUCER_FENCED), Outcome::kFenced);
  EXPECT_EQ(CommitWhoseAbortGets(RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH), Outcome::kFenced);
}

TEST(UnexplainedCommitTest, IsAnOutageIfTheAbortSucceeds) {
  EXPECT_EQ(CommitWhoseAbortGets(RD_KAFKA_RESP_ERR_NO_ERROR), Outcome::kUnavailable);
}

TEST(UnexplainedCommitTest, MayHaveLandedIfTheAbortFails) {
  EXPECT_EQ(CommitWhoseAbortGets(RD_KAFKA_RESP_ERR_INVALID_TXN_STATE), Outcome::kReplyLost);
  EXPECT_EQ(CommitWhoseAbortGets(RD_KAFKA_RESP_ERR_UNKNOWN), Outcome::kReplyLost);
}

}  // namespace
}  // namespace oncesink
