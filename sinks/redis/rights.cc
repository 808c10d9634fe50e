#include "sinks/redis/rights.h"

#include "absl/strings/str_join.h"

namespace oncesink::redis_sink {
namespace {

constexpr std::string_view kAsk = "#!lua flags=no-writes\nreturn redis.acl_check_cmd(unpack(ARGV))";

// A key as the template would make it, with "0" for whatever only a record can tell.
std::string SampleKey(const Template& key, const std::string& topic) {
  const Partition partition = {topic};
  Selector::Scratch scratch;
  std::string sample;
  for (const Template::Part& part : key.parts()) {
    sample += part.text;
    if (!part.hole) continue;
    const Value value = part.hole->selector.Pick({.partition = &partition}, scratch);
    sample += value.is_nullish() ? "0" : value.text();
  }
  return sample;
}

void AddSamples(const CommandConfig& config, std::string_view key, bool scripted,
                redis::Commands& samples) {
  samples.Add({NameOf(config.verb), key, "0"});
  if (config.verb == Verb::kXadd) samples.Extend("0");
  if (config.field || config.score || config.verb == Verb::kHset || config.verb == Verb::kXadd)
    samples.Extend("0");
  if (config.deletes()) samples.Add({"UNLINK", key});
  if (config.verb == Verb::kHset) samples.Add({"HDEL", key, "0"});
  if (config.ttl && config.verb != Verb::kSet) samples.Add({"PEXPIRE", key, "0"});
  if (config.verb == Verb::kIncrby) samples.Add({"GETRANGE", key, "0", "0"});
  scripted ? samples.Add({"TYPE", key}) : samples.Add({"MSET", key, "0"});
}

}  // namespace

absl::Status CheckRights(redis::Connection& redis, const Config& config, const RedisLedger& ledger,
                         absl::Span<const std::string> topics) {
  redis::Commands samples;
  ledger.AddSampleCommands(samples);
  for (const std::string& topic : topics.subspan(0, 1)) {
    for (const CommandConfig& command : config.commands) {
      AddSamples(command, samples.Keep(SampleKey(command.key, topic)), config.needs_script(),
                 samples);
    }
  }
  for (size_t i = 0; i < samples.size(); ++i) {
    std::vector<std::string_view> ask = {"EVAL", kAsk, "0"};
    ask.append_range(samples[i]);
    redis.Queue(ask);
  }
  ASSIGN_OR_RETURN(const std::vector<redis::Reply> answers, redis.Flush());
  std::vector<std::string> denied;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (answers[i].is_nil) denied.push_back(absl::StrJoin(samples[i].subspan(0, 2), " "));
  }
  if (denied.empty()) return absl::OkStatus();
  return NeedsOperator("this Redis user's ACL lacks the command or the key of: ",
                       absl::StrJoin(denied, ", "));
}

}  // namespace oncesink::redis_sink
