#include "connector/repair/letter_query.h"

#include <algorithm>
#include <map>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/secrets.h"
#include "base/text.h"
#include "re2/re2.h"
#include "record/json.h"

namespace oncesink {
namespace {

constexpr size_t kMostKinds = 1000;
constexpr size_t kLongestKind = 300;

bool HasStringWith(const Value& value, std::string_view text) {
  return value.text().contains(text) ||
         std::ranges::any_of(value.children(),
                             [&](const Value& part) { return HasStringWith(part, text); });
}

// Producers may write José as "Jos\u00e9".
bool Holds(std::string_view bytes, std::string_view text) {
  if (bytes.contains(text)) return true;
  if (!bytes.contains('\\')) return false;
  Arena arena;
  const absl::StatusOr<Value> parsed = JsonParser().Parse(arena.Copy(bytes), arena);
  return parsed.ok() && HasStringWith(*parsed, text);
}

// The first group is what stays: a name, and not a value. Each other alternative is a value.
const RE2& ReasonParts() {
  static const absl::NoDestructor<RE2> parts(
      R"re(((?:constraint|relation|table|column|field|index|type|domain|enum) "[^"]*")re"
      R"re(|column [^:"]+ \([^:"]+\):|SQLSTATE \w+|HTTP \d+|(?:transform|commands|children)\[\d+\]))re"
      R"re(|Failing row contains \(.*\)\.|\)=\(.*\) (?:already|is|conflicts))re"
      R"re(|".*?"(?:[\s,;:.)]|$)|\B'[^']*'\B|-?\b\d[\w.:+-]*\b)re");
  return *parts;
}

}  // namespace

absl::StatusOr<RecordPlace> RecordPlace::Parse(std::string_view text) {
  const std::vector<std::string> parts = absl::StrSplit(absl::StripAsciiWhitespace(text), ':');
  int32_t index = 0;
  int64_t offset = 0;
  if (parts.size() != 3 || !absl::SimpleAtoi(parts[1], &index) ||
      !absl::SimpleAtoi(parts[2], &offset))
    return BadData(Quoted(text), " is not TOPIC:PARTITION:OFFSET, as in orders:0:42");
  return RecordPlace{{parts[0], index}, Offset{offset}};
}

bool LetterQuery::Matches(const DeadLetter& letter) const {
  if (letter.rejected_ms >= rejected_before_ms) return false;
  if (!places.empty() &&
      !std::ranges::contains(places, RecordPlace{letter.partition, letter.offset}))
    return false;
  if (!kind.empty() && KindOfReason(letter.reason) != kind) return false;
  if (letter.reason.contains(search)) return true;
  if (reach == Reach::kOnlyReasons) return false;
  const auto holds = [&](std::optional<std::string_view> bytes) {
    return bytes && Holds(*bytes, search) &&
           (reach == Reach::kEverything || Holds(Redact(*bytes), search));
  };
  return holds(letter.key) || holds(letter.value) ||
         holds(letter.FindMendedHeader().value_or(Header()).value);
}

std::string KindOfReason(std::string_view reason) {
  // An endpoint's answer is in no known form.
  if (reason.starts_with("HTTP ")) reason = reason.substr(0, reason.find(':'));
  std::string kind;
  std::array<std::string_view, 2> match;
  size_t at = 0;
  while (ReasonParts().Match(reason, at, reason.size(), RE2::UNANCHORED, match.data(), 2)) {
    const auto& [whole, kept] = match;
    const size_t start = whole.data() - reason.data();
    kind += reason.substr(at, start - at);
    at = start + whole.size();
    if (!kept.empty()) {
      kind += kept;
    } else if (whole.starts_with(")=(")) {
      absl::StrAppend(&kind, ")=(…)", whole.substr(whole.rfind(' ')));
    } else if (whole.starts_with("Failing")) {
      kind += "Failing row contains (…).";
    } else {
      kind += "…";
      if (whole.starts_with('"')) kind += whole.substr(whole.rfind('"') + 1);
    }
  }
  kind += reason.substr(at);
  return Printable(kind, kLongestKind);
}

absl::StatusOr<LetterSummary> Summarize(LedgerView& ledger, const LetterQuery& query,
                                        absl::Time deadline) {
  LetterSummary summary;
  std::map<std::string, LetterSummary::Kind> kinds;
  RETURN_IF_ERROR(ledger.ScanDeadLetters({}, [&](const DeadLetter& letter) {
    summary.is_complete = absl::Now() < deadline;
    if (!query.Matches(letter)) return summary.is_complete;
    ++summary.total;
    const std::string kind = KindOfReason(letter.reason);
    if (kinds.size() < kMostKinds || kinds.contains(kind))
      ++kinds.try_emplace(kind, kind, 0, letter.place()).first->second.count;
    return summary.is_complete;
  }));
  for (auto& [name, kind] : kinds) summary.kinds.push_back(std::move(kind));
  std::ranges::stable_sort(summary.kinds, std::greater(), &LetterSummary::Kind::count);
  return summary;
}

}  // namespace oncesink
