#include "sinks/table/findings.h"

namespace oncesink::table {
namespace {

// Records may have any number of fields to warn of.
constexpr size_t kMaxRememberedWarnings = 10'000;

}  // namespace

MisleadingKeys Findings::misleading_keys() const {
  const absl::MutexLock lock(mutex_);
  return misleading_keys_;
}

void Findings::Add(const MisleadingKeys& more) {
  const absl::MutexLock lock(mutex_);
  misleading_keys_.insert(more.begin(), more.end());
}

bool Findings::IsNews(const std::string& warning) {
  const absl::MutexLock lock(mutex_);
  if (warnings_.size() >= kMaxRememberedWarnings) warnings_.clear();
  return warnings_.insert(warning).second;
}

std::shared_ptr<Findings> SharedFindings::Get() {
  const absl::MutexLock lock(mutex_);
  std::shared_ptr<Findings> findings = findings_.lock();
  if (findings == nullptr) findings_ = findings = std::make_shared<Findings>();
  return findings;
}

}  // namespace oncesink::table
