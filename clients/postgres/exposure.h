#pragma once

#include "config/exposure.h"

namespace oncesink::postgres {

// Returns what is shown of a libpq connection string or a jdbc:postgresql: URL.
config::Exposure ConnectionExposure();

}  // namespace oncesink::postgres
