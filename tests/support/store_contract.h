// What include/oncesink/sink.h asks of a user's sink itself, below the ledger.
#pragma once

#include "oncesink/contract_tests.h"

namespace oncesink {

// Both must outlive the run of the tests.
void UseInStoreContract(const sdk::SinkType& type,
                        const std::function<sdk::Scratch()>& make_scratch);

}  // namespace oncesink
