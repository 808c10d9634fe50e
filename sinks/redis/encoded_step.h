#pragma once

#include <string_view>
#include <vector>

#include "clients/redis/commands.h"
#include "sinks/redis/config.h"
#include "sinks/sink.h"

namespace oncesink::redis_sink {

// The commands of one atomic step in Redis: a transaction, or a script if a command could fail.
struct EncodedStep final : Encoded {
  // A record, and its range of `commands`.
  struct Write {
    size_t index;
    size_t first_command;
    size_t end_command;
  };

  // The step may be `own_scale` times as large as one for a server that is near.
  EncodedStep(const Verdicts& judged, size_t own_scale) : Encoded(judged), scale(own_scale) {}

  // Replaces the commands by those of the present writes, and ends the commit where the step is
  // full. It does no I/O.
  void Fill(const Config& config, const Batch& batch);

  const size_t scale;
  redis::Commands commands;
  std::vector<Write> writes;
  // A transaction sends these, which do the same in fewer commands. So does a script that sums.
  redis::Commands merged;
  // Additions to a counter are sent as their sum, all as one record. After an objection to that,
  // clear this and fill the step again, to learn which record it is for.
  bool sums = false;
  // A script takes these two, as kRehearsal describes.
  std::vector<std::string_view> keys;
  std::vector<std::string_view> arguments;
};

}  // namespace oncesink::redis_sink
