#include "base/text.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/bytes.h"
#include "base/secrets.h"

namespace oncesink {
namespace {

bool IsContinuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

// The length of the character that `bytes` starts with, or 0 if it is not valid UTF-8.
size_t CharacterLength(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (bytes.size() < length || !std::ranges::all_of(bytes.substr(1, length - 1), IsContinuation)) {
    return 0;
  }
  const auto second = static_cast<unsigned char>(bytes[1]);
  const bool overlong = (lead == 0xE0 && second < 0xA0) || (lead == 0xF0 && second < 0x90);
  const bool not_a_character = (lead == 0xED && second > 0x9F) || (lead == 0xF4 && second > 0x8F);
  return overlong || not_a_character ? 0 : length;
}

bool IsControl(std::string_view character) {
  const bool c1 = character[0] == '\xC2' && static_cast<unsigned char>(character.back()) < 0xA0;
  return c1 || absl::ascii_iscntrl(character[0]);
}

}  // namespace

bool IsUtf8(std::string_view bytes) {
  // Nearly all text is ASCII, and these loops have no branch.
  uint64_t seen = 0;
  size_t at = 0;
  for (; at + sizeof seen <= bytes.size(); at += sizeof seen)
    seen |= LoadBigEndian<uint64_t>(bytes.data() + at);
  for (const char byte : bytes.substr(at)) seen |= static_cast<unsigned char>(byte);
  if ((seen & 0x8080'8080'8080'8080) == 0) return true;
  while (!bytes.empty()) {
    const size_t length = CharacterLength(bytes);
    if (length == 0) return false;
    bytes.remove_prefix(length);
  }
  return true;
}

size_t CountCharacters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, IsContinuation);
}

std::string Printable(std::string_view bytes, size_t limit) {
  std::string out;
  while (!bytes.empty()) {
    if (out.size() >= limit) return out + "...";
    size_t length = CharacterLength(bytes);
    if (length == 0 || IsControl(bytes.substr(0, length))) {
      absl::StrAppendFormat(&out, "\\x%02x", static_cast<unsigned char>(bytes[0]));
      length = 1;
    } else {
      out.append(bytes.substr(0, length));
    }
    bytes.remove_prefix(length);
  }
  return out;
}

std::string Quoted(std::string_view bytes) {
  constexpr size_t kLongestSecret = 16 << 10;
  // Once it is cut short, a secret could no longer be recognized.
  return absl::StrCat("\"", Printable(Redact(bytes.substr(0, kLongestSecret)), 80), "\"");
}

std::string ShellWord(std::string_view text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("/._-").contains(c);
  };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

std::string Counted(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

void AppendJsonString(std::string_view text, std::string& out) {
  out += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      out += '\\';
      out += c;
    } else if (c == '\n') {
      out += "\\n";
    } else if (static_cast<unsigned char>(c) < 0x20) {
      absl::StrAppendFormat(&out, "\\u%04x", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  out += '"';
}

std::string UuidText(std::string_view bytes) {
  std::string text = absl::BytesToHexString(bytes);
  for (const size_t at : {8, 13, 18, 23}) text.insert(at, 1, '-');
  return text;
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const bool same = absl::ascii_tolower(letter) == absl::ascii_tolower(b[j]);
      const size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (same ? 0 : 1)});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

// A word begins at a capital after a small letter or a digit, and at the last of several capitals.
// The s of userIDs begins none.
void AppendSnakeCase(std::string_view name, std::string& out) {
  for (size_t i = 0; i < name.size(); ++i) {
    const char before = i > 0 ? name[i - 1] : '_';
    const char after = i + 1 < name.size() ? name[i + 1] : '_';
    const bool is_plural =
        after == 's' && (i + 2 == name.size() || !absl::ascii_islower(name[i + 2]));
    const bool begins_word =
        absl::ascii_isupper(name[i]) && absl::ascii_isalnum(before) &&
        (!absl::ascii_isupper(before) || (absl::ascii_islower(after) && !is_plural));
    if (begins_word) out += '_';
    out += name[i] == ' ' || name[i] == '-' ? '_' : absl::ascii_tolower(name[i]);
  }
}

std::string TimeText(int64_t unix_ms) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromUnixMillis(unix_ms),
                          absl::UTCTimeZone());
}

std::string Suggestion(std::string_view word, absl::Span<const std::string> known) {
  word = word.substr(0, 100);
  size_t best = std::max<size_t>(2, word.size() / 3) + 1;
  std::string suggestion;
  for (const std::string& candidate : known) {
    const size_t distance = EditDistance(word, candidate);
    if (distance < best) {
      best = distance;
      suggestion = absl::StrCat("; did you mean \"", candidate, "\"?");
    }
  }
  return suggestion;
}

}  // namespace oncesink
