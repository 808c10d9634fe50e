// The results of `verify` and `trace`, as the command line and the API show them.
#pragma once

#include "connector/audit/trace.h"
#include "connector/audit/verify.h"
#include "connector/json.h"

namespace oncesink::audit {

Json ViewVerification(const ConnectorConfig& config, const Verification& verification);
Json ViewCopy(const TracedCopy& copy);

}  // namespace oncesink::audit
