#include "sinks/redis/rights.h"

#include "absl/strings/str_join.h"
#include "sinks/redis/translator.h"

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
  if (config.field || config.score || config.verb == Verb::kHset || config.verb == Verb::kXadd ||
      config.verb == Verb::kJsonSet)
    samples.Extend("0");
  if (config.deletes() && config.has_members()) {
    samples.Add({config.verb == Verb::kSadd ? "SREM" : "ZREM", key, "0"});
  } else if (config.deletes()) {
    samples.Add({"UNLINK", key});
  }
  if (config.verb == Verb::kHset) samples.Add({"HDEL", key, "0"});
  if (config.ttl && config.verb != Verb::kSet) samples.Add({"PEXPIRE", key, "0"});
  if (config.verb == Verb::kRpush && config.maxlen > 0) samples.Add({"LTRIM", key, "0", "0"});
  if (config.is_counter() && !config.counts_in_hash()) samples.Add({"GETRANGE", key, "0", "0"});
  if (scripted) {
    samples.Add({"TYPE", key});
  } else {
    samples.Add({"MSET", key, "0"});
  }
}

// Empty if all are allowed.
absl::StatusOr<std::string> DescribeDenied(redis::Connection& redis,
                                           const redis::Commands& samples) {
  ASSIGN_OR_RETURN(const std::vector<size_t> denied, FindDenied(redis, samples));
  return absl::StrJoin(denied, ", ", [&](std::string* out, size_t i) {
    *out += absl::StrJoin(samples[i].subspan(0, 2), " ");
  });
}

absl::Status CheckHasJson(redis::Connection& redis, const Config& config) {
  if (!std::ranges::contains(config.commands, Verb::kJsonSet, &CommandConfig::verb))
    return absl::OkStatus();
  absl::Status status = redis.Run({"EVAL", kAsk, "0", "JSON.SET", "0", "0", "0"}).status();
  if (!status.message().contains("Invalid command")) return status;
  return NeedsOperator(
      "this server has no JSON.SET; load its JSON module, or store the JSON as a "
      "string with command set");
}

}  // namespace

absl::StatusOr<std::vector<size_t>> FindDenied(redis::Connection& redis,
                                               const redis::Commands& commands) {
  for (size_t i = 0; i < commands.size(); ++i) {
    std::vector<std::string_view> ask = {"EVAL", kAsk, "0"};
    commands[i][0] == kIfNewer ? ask.append_range(redis::Command{"HGET", commands[i][1], "0"})
                               : ask.append_range(commands[i]);
    redis.Queue(ask);
  }
  ASSIGN_OR_RETURN(const std::vector<redis::Reply> answers, redis.Flush());
  std::vector<size_t> denied;
  for (size_t i = 0; i < answers.size(); ++i) {
    if (answers[i].is_nil) denied.push_back(i);
  }
  return denied;
}

absl::Status CheckRights(redis::Connection& redis, const Config& config, redis::Commands certain,
                         absl::Span<const std::string> topics, std::vector<std::string>& notes) {
  RETURN_IF_ERROR(CheckHasJson(redis, config));
  redis::Commands guessed;
  for (const std::string& topic : topics.subspan(0, 1)) {
    for (const CommandConfig& command : config.commands) {
      redis::Commands& samples = command.key.depends_only_on_topic() ? certain : guessed;
      AddSamples(command, samples.Keep(SampleKey(command.key, topic)), config.needs_script(),
                 samples);
    }
  }
  ASSIGN_OR_RETURN(const std::string lacking, DescribeDenied(redis, certain));
  if (!lacking.empty())
    return NeedsOperator("this Redis user's ACL lacks the command or the key of: ", lacking);
  ASSIGN_OR_RETURN(const std::string doubtful, DescribeDenied(redis, guessed));
  if (!doubtful.empty())
    notes.push_back(absl::StrCat(
        "with 0 for what a record would fill in, this Redis user's ACL refuses: ", doubtful));
  return absl::OkStatus();
}

}  // namespace oncesink::redis_sink
