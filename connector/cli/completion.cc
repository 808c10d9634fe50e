#include "connector/cli/completion.h"

#include <ranges>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"

namespace oncesink::cli {
namespace {

constexpr std::string_view kBash = R"sh(_oncesink() {
  local commands flags word=$${COMP_WORDS[COMP_CWORD]}
  case "$${COMP_WORDS[*]:1:COMP_CWORD-1} " in
$0  esac
  [[ "$$word" != -* ]] || commands=$$flags
  mapfile -t COMPREPLY < <(compgen -W "$$commands" -- "$$word")
}
complete -o default -F _oncesink oncesink
)sh";

constexpr std::string_view kZsh = R"sh(#compdef oncesink
local commands flags
case "$${words[2,CURRENT-1]} " in
$0esac
[[ $$PREFIX != -* ]] || commands=$$flags
if [[ -n $$commands ]]; then compadd -- $${=commands}; else _files; fi
)sh";

// The first pattern that fits wins, so inner commands come first.
std::string Cases(absl::Span<const CommandWords> all) {
  std::string cases;
  for (const CommandWords& words : std::views::reverse(all)) {
    absl::SubstituteAndAppend(&cases, "    $0*) commands='$1' flags='--$2' ;;\n",
                              words.path.empty() ? "" : "'" + words.path + " '",
                              absl::StrJoin(words.commands, " "),
                              absl::StrJoin(words.flags, " --"));
  }
  return cases;
}

std::string Fish(absl::Span<const CommandWords> all) {
  std::string script;
  for (const CommandWords& words : all) {
    std::vector<std::string> tests;
    for (const std::string_view word : absl::StrSplit(words.path, ' ', absl::SkipEmpty()))
      tests.push_back(absl::StrCat("__fish_seen_subcommand_from ", word));
    const std::string commands = absl::StrJoin(words.commands, " ");
    if (!commands.empty()) tests.push_back("not __fish_seen_subcommand_from " + commands);
    const std::string rule =
        absl::StrCat("complete -c oncesink -n '", absl::StrJoin(tests, "; and "), "'");
    if (!commands.empty()) absl::StrAppend(&script, rule, " -f -a '", commands, "'\n");
    for (const std::string& flag : words.flags) absl::StrAppend(&script, rule, " -l ", flag, "\n");
  }
  return script;
}

}  // namespace

std::string CompletionScript(std::string_view shell, absl::Span<const CommandWords> all) {
  if (shell == "fish") return Fish(all);
  return shell == "zsh" ? absl::Substitute(kZsh, Cases(all)) : absl::Substitute(kBash, Cases(all));
}

}  // namespace oncesink::cli
