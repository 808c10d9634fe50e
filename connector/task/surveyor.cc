#include "connector/task/surveyor.h"

#include <algorithm>

#include "connector/source/log_places.h"

namespace oncesink {
namespace {

// Listing every topic is heavy on a large cluster.
constexpr absl::Duration kListingInterval = absl::Seconds(5);
constexpr absl::Duration kRepeatProblemAfter = absl::Seconds(60);

}  // namespace

bool Surveyor::Poll() {
  if (!job_.running() && clock_.Steady() >= due_) job_.Start([this] { return Take(); });
  std::optional<absl::StatusOr<Survey>> result = job_.Take();
  if (!result) return false;
  due_ = clock_.Steady() + kInterval;
  if (!result->ok()) {
    Report(std::string(result->status().message()));
    return false;
  }
  Survey& survey = **result;
  Report(Missing(survey));
  // Part of a scope is no scope: the missing topic's IDs would not be compared.
  if (!problem_.empty() && config_.dedup.sharing() == ScopeKind::kConnector) survey.topics.clear();
  latest_ = std::make_shared<Survey>(std::move(survey));
  return true;
}

absl::StatusOr<Survey> Surveyor::Take() {
  Survey survey = {.log = {.at = clock_.Wall()}};
  if (clock_.Steady() >= listing_due_) {
    ASSIGN_OR_RETURN(wanted_, WantedTopics(config_, cluster_));
    listing_due_ = clock_.Steady() + kListingInterval;
  }
  ASSIGN_OR_RETURN(survey.topics, cluster_.Describe(wanted_));
  survey.log.ends = cluster_.OffsetsAt(PartitionsOf(survey.topics), Edge::kEnd).value_or(Offsets());
  return survey;
}

std::string Surveyor::Missing(const Survey& survey) const {
  for (const std::string& name : config_.topics) {
    if (!std::ranges::contains(survey.topics, name, &Topic::name))
      return absl::StrCat("topic ", name, " does not exist");
  }
  return survey.topics.empty() ? "no topic matches topics_regex" : "";
}

void Surveyor::Report(std::string problem) {
  if (!problem.empty() &&
      (problem_.empty() || clock_.Steady() - reported_at_ >= kRepeatProblemAfter)) {
    Log(config_.name).Warning(problem, "; waiting");
    reported_at_ = clock_.Steady();
  }
  problem_ = std::move(problem);
}

}  // namespace oncesink
