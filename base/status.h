#pragma once

#include <string_view>

#define ABSL_DEFINE_UNQUALIFIED_STATUS_MACROS
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace oncesink {

// Every failure is one of these kinds. The kind, not the text, decides what happens next.

// One record or value is wrong. Its neighbours are not.
template <typename... Parts>
absl::Status BadData(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// A server cannot serve us now, and nothing was stored. Waiting may help.
template <typename... Parts>
absl::Status Unavailable(const Parts&... parts) {
  return absl::UnavailableError(absl::StrCat(parts...));
}

// Another transaction wants the same rows, and nothing was stored. The server is still the same.
template <typename... Parts>
absl::Status Contended(const Parts&... parts) {
  return absl::ResourceExhaustedError(absl::StrCat(parts...));
}
inline bool IsContended(const absl::Status& status) { return absl::IsResourceExhausted(status); }

// A write may or may not have been stored.
template <typename... Parts>
absl::Status ReplyLost(const Parts&... parts) {
  return absl::UnknownError(absl::StrCat(parts...));
}

// Someone else owns the partitions now, and nothing was stored.
template <typename... Parts>
absl::Status Fenced(const Parts&... parts) {
  return absl::AbortedError(absl::StrCat(parts...));
}

// Only a person can mend this. The text says how.
template <typename... Parts>
absl::Status NeedsOperator(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

// A right is missing. It needs an operator too, but a connector that has been running waits for it.
template <typename... Parts>
absl::Status Denied(const Parts&... parts) {
  return absl::PermissionDeniedError(absl::StrCat(parts...));
}

enum class Outcome { kDone, kBadData, kUnavailable, kReplyLost, kFenced, kNeedsOperator };

inline Outcome OutcomeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return Outcome::kDone;
    case absl::StatusCode::kInvalidArgument:
      return Outcome::kBadData;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kResourceExhausted:
      return Outcome::kUnavailable;
    case absl::StatusCode::kUnknown:
      return Outcome::kReplyLost;
    case absl::StatusCode::kAborted:
      return Outcome::kFenced;
    default:
      return Outcome::kNeedsOperator;
  }
}

inline bool IsBadData(const absl::Status& status) { return OutcomeOf(status) == Outcome::kBadData; }

// Returns the same failure, as "place: message".
inline absl::Status At(std::string_view place, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(place, ": ", status.message())};
}

}  // namespace oncesink
