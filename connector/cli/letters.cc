// The commands for dead letters.

#include <fstream>

#include "absl/strings/strip.h"
#include "base/secrets.h"
#include "base/text.h"
#include "connector/cli/commands.h"
#include "connector/cli/table.h"
#include "connector/repair/clients.h"
#include "connector/repair/views.h"

namespace oncesink::cli {
namespace {

// An editor's byte order mark and last newline are no part of a value that is text. A registry's
// frame begins with a zero byte.
absl::StatusOr<std::string> ReadMendedValue(const std::string& path, Format format) {
  std::ifstream file(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  std::string bytes;
  for (std::array<char, 1 << 16> block{}; file && bytes.size() <= kMaxRecordBytes;)
    bytes.append(block.data(), file.read(block.data(), block.size()).gcount());
  if (!file.is_open() || file.bad())
    return BadData(path, ": cannot be read: ", std::generic_category().message(errno));
  if (bytes.size() > kMaxRecordBytes)
    return BadData(path, ": is larger than ", kMaxRecordBytes >> 20, " MiB");
  if (bytes.empty()) return BadData(path, ": is empty");
  const bool is_text =
      format == Format::kAuto || format == Format::kJson || format == Format::kText;
  if (!is_text || bytes[0] == '\0' || !IsUtf8(bytes)) return bytes;
  std::string_view text = absl::StripPrefix(bytes, "\xEF\xBB\xBF");
  if (absl::ConsumeSuffix(&text, "\n")) absl::ConsumeSuffix(&text, "\r");
  return std::string(text);
}

}  // namespace

absl::Status ListDeadLetters(const ConnectorConfig& config, const LetterQuery& query, bool json) {
  int64_t count = 0;
  RETURN_IF_ERROR(
      config.MakeSink()->ledger().ForEachDeadLetter([&](const DeadLetter& letter) -> absl::Status {
        if (!query.Matches(letter)) return absl::OkStatus();
        ++count;
        if (json) {
          ASSIGN_OR_RETURN(const Json view, ViewLetter(config, letter));
          absl::PrintF("%s\n", Dump(view));
        } else {
          absl::PrintF("%s  %s\n    %s\n", letter.place(), Printable(letter.reason, 2000),
                       letter.value ? Printable(*letter.value, 200) : "(tombstone)");
        }
        return absl::OkStatus();
      }));
  if (!json) absl::PrintF("%s: %s\n", config.name, CountOfLetters(count));
  return absl::OkStatus();
}

absl::Status SummarizeLetters(const ConnectorConfig& config, const LetterQuery& query, bool json) {
  ASSIGN_OR_RETURN(const LetterSummary summary, Summarize(config.MakeSink()->ledger(), query));
  if (json) {
    absl::PrintF("%s\n", Dump(ViewSummary(config, summary)));
    return absl::OkStatus();
  }
  absl::PrintF("%s: %s\n", config.name, CountOfLetters(summary.total));
  std::vector<Row> rows = {{"COUNT", "FIRST", "KIND"}};
  for (const auto& [kind, count, example] : summary.kinds)
    rows.push_back({absl::StrCat(count), example, kind});
  if (summary.total > 0) PrintTable(rows);
  return absl::OkStatus();
}

absl::Status ReplayLetters(const ConnectorConfig& config, const ReplayRequest& request,
                           Consent consent) {
  if (request.value_file && request.query.places.size() != 1)
    return BadData("--value mends one letter; name it with --record");
  ASSIGN_OR_RETURN(const Clients clients, Clients::For(config));
  Repair repair(config, *clients.cluster, clients.sink->ledger());
  ASSIGN_OR_RETURN(LetterChoice choice,
                   repair.ChooseLetters(request.query, Repair::Purpose::kReplay));
  if (const std::string risk = choice.Risk(); !risk.empty() && !request.force)
    return BadData(risk, "; add --force, choose others with --record, or purge them");
  if (request.value_file && choice.count > 0) {
    ASSIGN_OR_RETURN(std::string value, ReadMendedValue(*request.value_file, config.format.value));
    ASSIGN_OR_RETURN(choice.mended, repair.PlanMending(request.query.places[0], std::move(value)));
    ASSIGN_OR_RETURN(const std::string effect,
                     PreviewMended(config, *choice.mended, *clients.sink));
    absl::PrintF("%s  %s\n", choice.mended->place(), Printable(Redact(effect), 2000));
  }
  if (choice.count == 0 || consent.dry_run) {
    absl::PrintF("%s: %s to replay. Nothing was changed.\n", config.name,
                 CountOfLetters(choice.count));
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(repair.Replay(choice));
  absl::PrintF(
      "%s: marked %s. Running workers replay them now, or else the next to start. Any that is "
      "rejected again stays, with its new reason.\n",
      config.name, CountOfLetters(choice.count));
  if (choice.left_over == 0) return absl::OkStatus();
  return NeedsOperator(choice.left_over,
                       " more are too scattered to be marked at once; run the "
                       "command again once these are replayed");
}

absl::Status PurgeLetters(const ConnectorConfig& config, const LetterQuery& query,
                          Consent consent) {
  ASSIGN_OR_RETURN(const Clients clients, Clients::For(config));
  Repair repair(config, *clients.cluster, clients.sink->ledger());
  ASSIGN_OR_RETURN(const LetterChoice choice, repair.ChooseLetters(query, Repair::Purpose::kPurge));
  absl::PrintF("%s: %s to delete for good.\n", config.name, CountOfLetters(choice.count));
  if (choice.count == 0) return absl::OkStatus();
  if (!config.error_topic.empty())
    absl::PrintF("Their copies in errors.topic, %s, remain.\n", config.error_topic);
  ASSIGN_OR_RETURN(const bool confirmed, Confirm(consent));
  if (!confirmed) return absl::OkStatus();
  RETURN_IF_ERROR(repair.Purge(choice));
  absl::PrintF("Done.\n");
  return absl::OkStatus();
}

}  // namespace oncesink::cli
