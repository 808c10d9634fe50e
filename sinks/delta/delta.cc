#include "sinks/delta/delta.h"

#include "sinks/delta/table.h"
#include "sinks/lake/sink.h"

namespace oncesink::delta_sink {

SinkType Type() {
  return MakeSinkType<Config>(
      "delta", DeclareConfig, CheckConfig, [](const std::shared_ptr<const Config>& config) {
        return lake::Configure({config, &config->shared}, [config](const SinkContext& context) {
          return OpenTable(config, context);
        });
      });
}

}  // namespace oncesink::delta_sink
