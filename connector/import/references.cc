#include "connector/import/references.h"

#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"

namespace oncesink::importer {
namespace {

// `inside` is "provider:key" or "provider:path:key". A worker may give a provider any name, and
// these are the usual ones.
std::optional<std::string> OfProvider(std::string_view inside) {
  const std::vector<std::string_view> parts = absl::StrSplit(inside, absl::MaxSplits(':', 2));
  if (parts[0] == "env") return absl::StrCat("${env:", parts.back(), "}");
  if (parts.size() < 3 || parts[2].contains(':')) return std::nullopt;
  if (parts[0] == "file") return absl::StrCat("${properties:", parts[1], ":", parts[2], "}");
  if (parts[0] == "directory" || parts[0] == "dir")
    return absl::StrCat("${file:", parts[1], "/", parts[2], "}");
  return std::nullopt;
}

}  // namespace

void TranslateReferences(Translation& t) {
  static constexpr LazyRE2 kNext = {R"((?s)(.*?)\$\{([^}]*)\})"};
  static constexpr LazyRE2 kOfRecords = {R"(topic|key|timestamp|connector|source\..*)"};
  static constexpr LazyRE2 kVariable = {R"([A-Za-z_][\w.]*)"};
  std::set<std::string> variables;
  for (auto& [key, value] : t.keys) {
    // There, ${name} is a group of the regex, and in Confluent's URL a field of the record.
    const bool has_own_names = key.ends_with("replacement") || key == "http.api.url";
    std::string rewritten;
    std::string_view rest = value;
    for (std::string_view before, inside; RE2::Consume(&rest, *kNext, &before, &inside);) {
      std::string reference = absl::StrCat("${", inside, "}");
      if (inside.contains(':')) {
        const std::optional<std::string> ours = OfProvider(inside);
        if (!ours) {
          t.Lose(key,
                 "uses a config provider other than env, file and directory; write ${env:NAME}, or "
                 "${file:PATH} for a file that holds only the value");
        }
        reference = ours.value_or(reference);
      } else if (!has_own_names && !RE2::FullMatch(inside, *kOfRecords) &&
                 RE2::FullMatch(inside, *kVariable)) {
        variables.emplace(inside);
        reference = absl::StrCat("${env:", inside, "}");
      }
      absl::StrAppend(&rewritten, before, reference);
    }
    value = absl::StrCat(rewritten, rest);
  }
  if (variables.empty()) return;
  t.Note(absl::StrJoin(variables, ", "),
         "Connect does not fill in such placeholders, so a script must have; they are now read "
         "from the environment");
}

}  // namespace oncesink::importer
