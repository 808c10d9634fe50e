#include "config/properties.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "config/node.h"
#include "re2/re2.h"

namespace oncesink::config {
namespace {

// As Java reads a file of properties, where it is not UTF-8.
std::string FromLatin1(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xC0 | (byte >> 6));
    text += static_cast<char>(byte >= 0x80 ? 0x80 | (byte & 0x3F) : byte);
  }
  return text;
}

// A backslash that starts no escape is dropped, as Java drops it. The others are JSON's too.
absl::StatusOr<std::string> Unescape(std::string_view text) {
  static constexpr LazyRE2 kEscapes = {R"(((?:\\[tnrf]|\\u[[:alnum:]]{0,4})+))"};
  std::string plain;
  while (!text.empty()) {
    if (std::string_view escapes; RE2::Consume(&text, *kEscapes, &escapes)) {
      const absl::StatusOr<Node> meaning = ParseJson(absl::StrCat("\"", escapes, "\""));
      if (!meaning.ok()) return BadData("has a \\u that is no character; write a plain \\ as \\\\");
      plain += meaning->text;
      continue;
    }
    absl::ConsumePrefix(&text, "\\");
    plain += text.substr(0, 1);
    text.remove_prefix(std::min<size_t>(1, text.size()));
  }
  return plain;
}

bool GoesOn(std::string_view line) {
  return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
}

// A key ends at '=', ':' or a space. Spaces at the end belong to the value, as in a password.
absl::Status AddProperty(std::string_view entry, Properties& keys) {
  static constexpr LazyRE2 kEntry = {R"(((?:[^\\=:\s]|\\.)+)(?:\s*[=:]|\s)\s*(.*))"};
  std::string_view written_key;
  std::string_view written_value;
  if (!RE2::FullMatch(entry, *kEntry, &written_key, &written_value))
    return BadData("is neither JSON nor key=value");
  ASSIGN_OR_RETURN(const std::string key, Unescape(written_key));
  ASSIGN_OR_RETURN(keys[key], Unescape(written_value));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Properties> ParseProperties(std::string_view bytes) {
  absl::ConsumePrefix(&bytes, "\xEF\xBB\xBF");
  // The empty line at the end closes an entry whose last line ends in a backslash.
  const std::string text =
      absl::StrReplaceAll(IsUtf8(bytes) ? std::string(bytes) : FromLatin1(bytes),
                          {{"\r\n", "\n"}, {"\r", "\n"}}) +
      "\n";
  Properties keys;
  std::string entry;
  int number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripLeadingAsciiWhitespace(line);
    if (entry.empty() && (line.empty() || line[0] == '#' || line[0] == '!')) continue;
    entry += line.substr(0, line.size() - (GoesOn(line) ? 1 : 0));
    if (GoesOn(line)) continue;
    RETURN_IF_ERROR(At(absl::StrCat("line ", number), AddProperty(entry, keys)));
    entry.clear();
  }
  return keys;
}

}  // namespace oncesink::config
