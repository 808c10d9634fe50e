#include "connector/import/java_text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "re2/re2.h"

namespace oncesink::importer {
namespace {

std::optional<std::string> TimePartFor(char letter, size_t count, PatternUse use) {
  // Java writes one letter's number with no zero in front.
  const bool is_padded = count == 2 || (count == 1 && use == PatternUse::kToRead);
  constexpr std::string_view kJava = "MdHhms";
  constexpr std::string_view kOurs = "mdHIMS";
  if (const size_t place = kJava.find(letter); place != std::string_view::npos && is_padded)
    return std::string{'%', kOurs[place]};
  switch (letter) {
    case 'y':
      return count == 2 ? "%y" : "%Y";
    case 'M':
      if (count < 3) break;
      return count == 3 ? "%b" : "%B";
    case 'E':
      return count <= 3 ? "%a" : "%A";
    case 'S':
      if (count < 3 || count > 9) break;
      return absl::StrCat("%E", count, "f");
    case 'a':
      return "%p";
    case 'Z':
      return "%z";
    case 'X':
      return use == PatternUse::kToWrite ? "Z" : "%Ez";
    case 'z':
      if (use == PatternUse::kToRead || count > 3) break;
      return "UTC";
    default:
      break;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> TimePatternFor(std::string_view java, PatternUse use) {
  std::string ours;
  bool is_quoted = false;
  while (!java.empty()) {
    const char first = java[0];
    size_t count = 1;
    if (java.starts_with("''")) {
      ours += '\'';
      count = 2;
    } else if (first == '\'') {
      is_quoted = !is_quoted;
    } else if (is_quoted || !absl::ascii_isalpha(first)) {
      ours.append(first == '%' ? 2 : 1, first);
    } else {
      count = std::min(java.find_first_not_of(first), java.size());
      const std::optional<std::string> part = TimePartFor(first, count, use);
      if (!part) return std::nullopt;
      ours += *part;
    }
    java.remove_prefix(count);
  }
  if (is_quoted || !ours.contains('%')) return std::nullopt;
  return ours;
}

std::optional<std::string> ReplacementFor(std::string_view java, const std::string& regex) {
  static constexpr LazyRE2 kNamedGroup = {R"(\$\{(\w+)\})"};
  static constexpr LazyRE2 kReference = {R"((\$\{\w+:[^}]*\}))"};
  const RE2 pattern(regex, RE2::Quiet);
  // From the tenth group on, Java reads $10 otherwise.
  if (java.contains("{{") || (pattern.ok() && pattern.NumberOfCapturingGroups() > 9))
    return std::nullopt;
  std::string ours;
  while (!java.empty()) {
    if (std::string found; RE2::Consume(&java, *kReference, &found)) {
      ours += found;
    } else if (RE2::Consume(&java, *kNamedGroup, &found)) {
      if (!pattern.ok() || !pattern.NamedCapturingGroups().contains(found)) return std::nullopt;
      absl::StrAppend(&ours, "$", pattern.NamedCapturingGroups().at(found));
    } else {
      const bool is_escaped = java.size() > 1 && absl::ConsumePrefix(&java, "\\");
      ours.append(is_escaped && java[0] == '$' ? 2 : 1, java[0]);
      java.remove_prefix(1);
    }
  }
  return ours;
}

}  // namespace oncesink::importer
