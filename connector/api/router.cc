#include "connector/api/router.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace oncesink::api {

void Router::Add(std::string method, std::string_view pattern, Handler handler) {
  routes_.push_back(
      {std::move(method), absl::StrSplit(pattern, '/', absl::SkipEmpty()), std::move(handler)});
}

Response Router::Serve(const Request& request) const {
  const std::vector<std::string> steps = absl::StrSplit(request.path, '/', absl::SkipEmpty());
  std::vector<std::string_view> methods;
  for (const Route& route : routes_) {
    std::vector<std::string> names;
    const auto fits = [&](const std::string& wanted, const std::string& step) {
      if (wanted == "*") names.push_back(step);
      return wanted == "*" || wanted == step;
    };
    if (!std::ranges::equal(route.steps, steps, fits)) continue;
    methods.emplace_back(route.method);
    if (route.method != request.method) continue;
    const Answer answer = route.handler(request, names);
    return answer.ok() ? *answer : Response::Error(answer.status());
  }
  if (methods.empty())
    return Response::Error(404, absl::StrCat("there is nothing at ", Quoted(request.path)));
  const std::string allowed = absl::StrJoin(methods, ", ");
  Response refusal =
      Response::Error(405, absl::StrCat(Quoted(request.path), " takes only ", allowed));
  refusal.headers["Allow"] = allowed;
  return refusal;
}

}  // namespace oncesink::api
