#pragma once

#include <deque>
#include <map>
#include <vector>

#include "sinks/clickhouse/refusal.h"

namespace oncesink::clickhouse_sink {

// A step's rows, as one insert for each table and scope.
class InsertStep final : public planned::Step {
 public:
  // The session and the batch must outlive it.
  InsertStep(Session& session, const Batch& batch, bool may_ask);

  absl::StatusOr<Fit> Add(size_t i, const Verdicts& verdicts) override;
  absl::StatusOr<bool> IsCurrent() override;
  absl::Status Note(planned::BatchPlan& plan, planned::Notes notes) override;
  absl::StatusOr<bool> OpenFence(const std::string& fence) override;
  absl::Status Send(planned::BatchPlan& plan) override;
  bool MayHaveComeLate(absl::Duration since_stored, bool is_taken_up) override;

  // These two are for a repeat. The first returns the table as it is now.
  absl::StatusOr<Target*> TargetOf(const Record& record);
  void Repeat(Insert insert) { inserts_.push_back(std::move(insert)); }

 private:
  absl::StatusOr<Target*> Open(const table::Route& route, absl::Span<const Record* const> records);
  absl::StatusOr<Target*> TargetFor(size_t i, const Verdicts& verdicts);
  Insert* InsertFor(Target& target, const void* scope);
  void ShareFindings();
  void OpenFrom(size_t first, planned::BatchPlan& plan);
  absl::Status OnRefusal(size_t at, Refusal refusal, planned::BatchPlan& plan);

  Session& session_;
  const Batch& batch_;
  const bool may_ask_;
  table::MisleadingKeys misleading_keys_;
  const size_t keys_known_at_start_;
  std::map<table::Route, Target> targets_;
  std::deque<Insert> inserts_;
  size_t rows_ = 0;
  const size_t most_rows_;
  // Records nearly always go where the last one of their topic went.
  std::string_view last_topic_;
  Target* last_target_ = nullptr;
  Insert* last_insert_ = nullptr;
};

}  // namespace oncesink::clickhouse_sink
