#pragma once

#include "sinks/sink_type.h"

namespace oncesink::opensearch_sink {

SinkType Type();
// Returns the same sink under the name "elasticsearch".
SinkType ElasticsearchType();

}  // namespace oncesink::opensearch_sink
