#pragma once

#include <optional>

#include "connector/api/message.h"
#include "connector/api_config.h"

namespace oncesink::api {

// Returns the refusal for a request that lacks the token, or that a page of another site has had a
// browser send. It does not look at the body.
std::optional<Response> Refuse(const Config& config, const Request& request);

}  // namespace oncesink::api
