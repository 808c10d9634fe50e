#include "sinks/iceberg/iceberg.h"

#include "sinks/iceberg/table.h"
#include "sinks/lake/sink.h"

namespace oncesink::iceberg_sink {

SinkType Type() {
  return MakeSinkType<Config>(
      "iceberg", DeclareConfig, CheckConfig, [](const std::shared_ptr<const Config>& config) {
        return lake::Configure({config, &config->shared}, [config](const SinkContext& context) {
          return OpenTable(config, context);
        });
      });
}

}  // namespace oncesink::iceberg_sink
