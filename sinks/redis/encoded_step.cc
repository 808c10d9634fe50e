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

// Amounts of one sign in a row pass through no value beyond their sum. So if that can be added,
// each of them can.
void SumCounters(EncodedStep& step) {
  struct Sum {
    redis::Command first;
    int64_t amount;
  };
  std::vector<Sum> sums;
  absl::flat_hash_map<std::pair<std::string_view, std::optional<std::string_view>>, size_t> last;
  for (const EncodedStep::Write& write : step.writes) {
    if (3 * sums.size() >= kWordsPerScript * step.scale) {
      step.verdicts.EndBefore(write.index);
      break;
    }
    for (size_t i = write.first_command; i < write.end_command; ++i) {
      const redis::Command command = step.commands[i];
      const int64_t amount = ParseIncrement(command.back()).value();
      const auto field = command.size() == 4 ? std::optional(command[2]) : std::nullopt;
      const auto [place, is_new] = last.try_emplace({command[1], field});
      int64_t total = 0;
      if (!is_new && (sums[place->second].amount < 0) == (amount < 0) &&
          !__builtin_add_overflow(sums[place->second].amount, amount, &total)) {
        sums[place->second].amount = total;
      } else {
        place->second = sums.size();
        sums.push_back({command, amount});
      }
    }
  }
  for (const auto& [first, amount] : sums) {
    step.merged.Add({first[0], first[1]});
    if (first.size() == 4) step.merged.Extend(first[2]);
    step.merged.Extend(step.merged.Keep(absl::AlphaNum(amount).Piece()));
  }
}

// `writes` are ranges of `commands`.
void ListScriptArguments(const Batch& batch, absl::Span<const EncodedStep::Write> writes,
                         redis::Commands& commands, EncodedStep& step) {
  const auto add_count = [&](size_t count) {
    step.arguments.push_back(commands.Keep(absl::AlphaNum(count).Piece()));
  };
  add_count(writes.size());
  for (const EncodedStep::Write& write : writes) {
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
  if (sums) {
    TranslateWrites(config, batch, kWordsPerTransaction, *this);
    SumCounters(*this);
    std::vector<Write> whole;
    if (!writes.empty()) whole.push_back({writes[0].index, 0, merged.size()});
    ListScriptArguments(batch, whole, merged, *this);
  } else if (config.needs_script()) {
    TranslateWrites(config, batch, kWordsPerScript, *this);
    ListScriptArguments(batch, writes, commands, *this);
  } else {
    TranslateWrites(config, batch, kWordsPerTransaction, *this);
    MergeSets(commands, merged);
  }
}

}  // namespace oncesink::redis_sink
