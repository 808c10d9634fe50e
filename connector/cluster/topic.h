#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "clients/kafka/admin.h"
#include "clients/kafka/producer.h"
#include "connector/cluster/rows.h"
#include "connector/config.h"

namespace oncesink::cluster {

// The compacted topic that the workers of one cluster share. One thread at a time uses it, but any
// may call Interrupt.
class SharedTopic {
 public:
  struct Reading {
    std::vector<Row> rows;
    std::string topic_id;
    bool is_from_the_start = false;  // So they replace all that is known.
    size_t first_news = 0;           // The rows before this were there before, or have been read.
  };

  explicit SharedTopic(const WorkerConfig& config);

  // Makes the topic if it is missing, and refuses one that would lose rows.
  absl::Status Prepare();
  // Returns the rows since the last call. Of those that are no news, it gives only the last of each
  // key.
  absl::StatusOr<Reading> Read();
  absl::Status Write(absl::Span<const Row> rows);
  // Has the next reading start over.
  void Rewind() { read_at_ = absl::InfinitePast(); }

  const std::string& name() const { return partition_.topic; }
  // Makes the current call, and every later one, fail soon.
  void Interrupt() { interrupted_ = true; }

 private:
  const kafka::Properties properties_;
  const Partition partition_;
  std::atomic<bool> interrupted_ = false;
  kafka::LazyAdmin admin_;
  std::unique_ptr<kafka::Producer> producer_;
  std::string id_;
  std::optional<NextOffset> next_;
  absl::Time read_at_ = absl::InfinitePast();
};

}  // namespace oncesink::cluster
