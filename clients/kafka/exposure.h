#pragma once

#include "config/exposure.h"

namespace oncesink::kafka {

// Returns which of librdkafka's properties are shown, which are secrets, and which name a server.
config::Exposure PropertiesExposure();

}  // namespace oncesink::kafka
