#pragma once

#include <string>
#include <string_view>

#include "connector/cluster/report.h"

namespace oncesink::api {

// Returns Prometheus's text format. The names are a promise to users: see docs/api.md.
std::string RenderMetrics(const WorkerReport& report, std::string_view version);

}  // namespace oncesink::api
