#include "connector/import/translation.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "record/selector.h"

namespace oncesink::importer {

std::optional<std::string> Translation::TakeExactly(std::string_view key) {
  const auto found = keys.find(key);
  if (found == keys.end()) return std::nullopt;
  return std::move(keys.extract(found).mapped());
}

std::optional<std::string> Translation::Take(std::string_view key) {
  std::string value = TakeExactly(key).value_or("");
  absl::StripAsciiWhitespace(&value);
  return value.empty() ? std::nullopt : std::optional(value);
}

std::string Translation::TakeWord(std::string_view key, std::string_view otherwise) {
  return absl::AsciiStrToLower(Take(key).value_or(std::string(otherwise)));
}

bool Translation::TakeFlag(std::string_view key, bool otherwise) {
  const std::string word = TakeWord(key, otherwise ? "true" : "false");
  if (word != "true" && word != "false") Lose(key, "is neither true nor false");
  return word == "true";
}

std::vector<std::string> Translation::TakeList(std::string_view key) {
  std::vector<std::string> items =
      absl::StrSplit(Take(key).value_or(""), ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

std::vector<std::pair<std::string, std::string>> Translation::TakePairs(std::string_view key,
                                                                        char between) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& item : TakeList(key)) {
    const std::pair<std::string_view, std::string_view> sides =
        absl::StrSplit(item, absl::MaxSplits(between, 1));
    if (sides.first.empty() || sides.second.empty()) {
      Lose(key, absl::StrCat("each item must have the form a", std::string(1, between), "b"));
      continue;
    }
    pairs.emplace_back(absl::StripAsciiWhitespace(sides.first),
                       absl::StripAsciiWhitespace(sides.second));
  }
  return pairs;
}

std::optional<int64_t> Translation::TakeNumber(std::string_view key) {
  const std::optional<std::string> text = Take(key);
  int64_t number = 0;
  if (text && absl::SimpleAtoi(*text, &number)) return number;
  if (text) Lose(key, "is not a number");
  return std::nullopt;
}

void Translation::DropAll(std::string_view prefix) {
  std::erase_if(keys, [&](const auto& entry) { return entry.first.starts_with(prefix); });
}

void Translation::Lose(std::string_view key, std::string_view why) {
  result.not_carried.push_back(absl::StrCat(key, ": ", why));
}

void Translation::Note(std::string_view key, std::string_view text) {
  result.notes.push_back(absl::StrCat(key, ": ", text));
}

std::string SelectorFor(std::string_view root, std::string_view name) {
  constexpr std::string_view kOwnRoot = "value";
  return absl::StrCat(root, Selector::OfField(name).text().substr(kOwnRoot.size()));
}

std::string OptionalHole(std::string_view selector) { return absl::StrCat("{{", selector, "?}}"); }

}  // namespace oncesink::importer
