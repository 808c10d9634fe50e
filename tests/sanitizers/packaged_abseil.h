// Comes first in every file of a sanitized build. Under a sanitizer, Abseil's and Protobuf's
// headers change layouts and poison memory, which the packaged libraries know nothing of.
#pragma once

#include "absl/base/config.h"

#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_LEAK_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
