#pragma once

#include <memory>

#include "clients/kafka/client.h"

namespace oncesink::kafka {

// Returns a handle for admin requests, which all callers with equal properties share. A handle has
// threads and connections that cost processor time even when nobody uses it. It is thread-safe.
absl::StatusOr<std::shared_ptr<Client>> SharedClient(const Properties& properties);

}  // namespace oncesink::kafka
