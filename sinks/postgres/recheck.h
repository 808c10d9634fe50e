#pragma once

#include "clients/postgres/connection.h"
#include "sinks/postgres/encoded_rows.h"

namespace oncesink::postgres_sink {

// A batch that was written before its turn did not see the rows of the batches before it, such as a
// child's parent. Call this once those have committed. It tries each refused row again, and undoes
// that. If one passes now, it returns Contended, so that the batch is written anew.
absl::Status RecheckRefusals(postgres::Connection& db, EncodedRows& rows);

}  // namespace oncesink::postgres_sink
