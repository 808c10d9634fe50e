#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace oncesink {

bool IsUtf8(std::string_view bytes);

// Returns the number of characters in valid UTF-8.
size_t CountCharacters(std::string_view text);

// Returns one line of valid UTF-8, about `limit` bytes at most: control characters and stray bytes
// are written as \xNN, so that outside text cannot forge a log line or drive a terminal.
std::string Printable(std::string_view bytes, size_t limit);

// Returns the start of outside text, in quotes, for an error message.
std::string Quoted(std::string_view bytes);

// Returns the text as one word of a shell's command line.
std::string ShellWord(std::string_view text);

// Returns "1 row" or "2 rows".
std::string Counted(int64_t count, std::string_view noun);

// Appends valid UTF-8 as a JSON string.
void AppendJsonString(std::string_view text, std::string& out);

// Returns sixteen bytes in hexadecimal, with dashes.
std::string UuidText(std::string_view bytes);

// Returns the time in UTC, as ISO 8601 writes it.
std::string TimeText(int64_t unix_ms);

// Appends orderID as order_id.
void AppendSnakeCase(std::string_view name, std::string& out);

size_t EditDistance(std::string_view a, std::string_view b);

// Returns "; did you mean ...?" if one of `known` is close to `word`, and otherwise nothing.
std::string Suggestion(std::string_view word, absl::Span<const std::string> known);

}  // namespace oncesink
