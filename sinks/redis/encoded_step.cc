#include "sinks/redis/encoded_step.h"

#include "sinks/redis/translator.h"

namespace oncesink::redis_sink {
namespace {

// Redis serves nobody else during a step, so a step ends at about this much work.
constexpr size_t kWordsPerTransaction = 6000;
constexpr size_t kWordsPerScript = 1200;
constexpr size_t kWordsPerLetter = 8;
constexpr size_t kBytesPerStep = 1 << 20;

void TranslateWrites(const Config& config, const Batch& batch, size_t max_words,
                     EncodedStep& step) {
  Verdicts& verdicts = step.verdicts;
  Translator translator(config.commands, step.commands);
  size_t letters = 0;
  size_t bytes = 0;
  for (size_t i = 0; i < verdicts.size(); ++i) {
    if (step.commands.word_count() + letters * kWordsPerLetter >= max_words * step.scale ||
        bytes >= kBytesPerStep * step.scale)
      return verdicts.EndBefore(i);
    batch.PrefetchAfter(i);
    const Record& record = batch.record(i);
    if (verdicts.is_write(i)) {
      const size_t first = step.commands.size();
      if (const absl::Status status = translator.Add(record); !status.ok()) {
        verdicts.Reject(i, status.message());
      } else if (step.commands.size() == first) {
        verdicts.Ignore(i);
      } else {
        step.writes.push_back({i, first, step.commands.size()});
      }
    }
    if (verdicts[i] == Verdict::kRejected) ++letters;
    if (verdicts[i] == Verdict::kRejected || verdicts.is_write(i))
      bytes += record.value_bytes.value_or("").size();
  }
}

// Plain SETs in a row become one MSET, which takes Redis half the time.
void MergeSets(const redis::Commands& commands, redis::Commands& merged) {
  bool is_merging = false;
  for (size_t i = 0; i < commands.size(); ++i) {
    const redis::Command command = commands[i];
    const bool is_plain = command[0] == "SET" && command.size() == 3;
    if (!is_plain || !is_merging) merged.Add({is_plain ? "MSET" : command[0]});
    for (const std::string_view word : command.subspan(1)) merged.Extend(word);
    is_merging = is_plain;
  }
}

void ListScriptArguments(const Batch& batch, EncodedStep& step) {
  redis::Commands& commands = step.commands;
  const auto add_count = [&](size_t count) {
    step.arguments.push_back(commands.Keep(absl::AlphaNum(count).Piece()));
  };
  add_count(step.writes.size());
  for (const EncodedStep::Write& write : step.writes) {
    step.arguments.push_back(commands.Keep(batch.record(write.index).place()));
    add_count(write.end_command - write.first_command);
    for (size_t i = write.first_command; i < write.end_command; ++i) {
      step.keys.push_back(commands[i][1]);
      add_count(commands[i].size());
      step.arguments.append_range(commands[i]);
    }
  }
}

}  // namespace

void EncodedStep::Fill(const Config& config, const Batch& batch) {
  commands.Clear();
  writes.clear();
  merged.Clear();
  keys.clear();
  arguments.clear();
  if (config.needs_script()) {
    TranslateWrites(config, batch, kWordsPerScript, *this);
    ListScriptArguments(batch, *this);
  } else {
    TranslateWrites(config, batch, kWordsPerTransaction, *this);
    MergeSets(commands, merged);
  }
}

}  // namespace oncesink::redis_sink
