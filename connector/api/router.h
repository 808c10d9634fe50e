#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "connector/api/message.h"

namespace oncesink::api {

// Finds a request's handler. It is thread-safe once all are added.
class Router {
 public:
  // What the pattern's stars stood for.
  using Names = absl::Span<const std::string>;
  using Handler = std::function<Answer(const Request&, Names)>;

  // A pattern is a path, in which * is any one step.
  void Add(std::string method, std::string_view pattern, Handler handler);

  Response Serve(const Request& request) const;

 private:
  struct Route {
    std::string method;
    std::vector<std::string> steps;
    Handler handler;
  };

  std::vector<Route> routes_;
};

}  // namespace oncesink::api
