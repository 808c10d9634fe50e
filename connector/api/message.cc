#include "connector/api/message.h"

#include "absl/strings/numbers.h"
#include "base/secrets.h"
#include "base/text.h"

namespace oncesink::api {

std::string_view Request::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? std::string_view(found->second) : "";
}

std::string Request::Parameter(const std::string& name) const {
  const auto found = query.find(name);
  return found != query.end() ? found->second : "";
}

absl::StatusOr<bool> Request::Flag(const std::string& name) const {
  const auto found = query.find(name);
  bool value = false;
  if (found == query.end() || found->second.empty() || absl::SimpleAtob(found->second, &value))
    return value;
  return BadData(name, ": ", Quoted(found->second), " is not true or false");
}

Response Response::Error(int status, std::string_view message) {
  constexpr size_t kLongest = 8000;
  return Of({{"error_code", status}, {"message", Printable(Redact(message), kLongest)}}, status);
}

// Connect's tools retry a 409, so only a name that is taken and a change that met another get one.
Response Response::Error(const absl::Status& failure) {
  switch (failure.code()) {
    case absl::StatusCode::kPermissionDenied:
      return Error(403, failure.message());
    case absl::StatusCode::kNotFound:
      return Error(404, failure.message());
    case absl::StatusCode::kAlreadyExists:
      return Error(409, failure.message());
    case absl::StatusCode::kOutOfRange:
      return Error(412, failure.message());
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kUnknown:
    case absl::StatusCode::kAborted:
      return Error(503, failure.message());
    default:
      return Error(400, failure.message());
  }
}

}  // namespace oncesink::api
