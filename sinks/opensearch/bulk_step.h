#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "sinks/opensearch/bulk_sender.h"
#include "sinks/planned/step.h"

namespace oncesink::opensearch_sink {

// A step's items. Sending them again, in order, leaves each document as sending them once does.
class BulkStep final : public planned::Step {
 public:
  // The session and the batch must outlive it.
  BulkStep(Session& session, const Batch& batch);

  absl::StatusOr<Fit> Add(size_t i, const Verdicts& verdicts) override;
  absl::Status Note(planned::BatchPlan& plan, planned::Notes notes) override;
  absl::StatusOr<bool> OpenFence(const std::string& fence) override;
  absl::Status Send(planned::BatchPlan& plan) override;
  bool MayHaveComeLate(absl::Duration since_stored, bool is_taken_up) override;

  // Makes this the repeat of those records.
  absl::Status Resume(planned::BatchPlan& plan, absl::Span<const size_t> planned,
                      planned::Notes notes);

 private:
  absl::StatusOr<Operation> OperationFor(size_t i);
  std::vector<int64_t> TimesOfRecords(int64_t now_ms) const;
  absl::Status LeaveOutDeleted(planned::BatchPlan& plan);
  absl::Status LeaveOutFound(const std::string& index, planned::BatchPlan& plan);
  bool MayHaveRolledOver();

  Session& session_;
  const Batch& batch_;
  std::vector<std::optional<std::string>> id_suffixes_;  // They are by slot.
  std::vector<Item> items_;
  std::map<std::string, Entrance> entrances_;
  // These documents have a delete with no version, which is then their last item in the step.
  absl::flat_hash_set<std::pair<std::string, std::string>> deleted_;
  std::string fence_;
  bool is_repeat_ = false;
};

}  // namespace oncesink::opensearch_sink
