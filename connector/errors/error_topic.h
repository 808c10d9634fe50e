#pragma once

#include "absl/types/span.h"
#include "idempotency/ledger/dead_letter.h"

namespace oncesink {

// Where copies of dead letters go. One thread at a time uses it.
class ErrorTopic {
 public:
  virtual ~ErrorTopic() = default;

  // Blocks until all are stored. After a failure, some may be. With none, it connects.
  virtual absl::Status Copy(absl::Span<const DeadLetter> letters) = 0;
};

}  // namespace oncesink
