#include "sinks/clickhouse/sql.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace oncesink::clickhouse_sink {
namespace {

std::string InQuotes(std::string_view text, std::string_view quote) {
  const std::string escaped = absl::StrCat("\\", quote);
  return absl::StrCat(quote, absl::StrReplaceAll(text, {{"\\", "\\\\"}, {quote, escaped}}), quote);
}

}  // namespace

std::string QuoteName(std::string_view name) { return InQuotes(name, "`"); }
std::string QuoteText(std::string_view text) { return InQuotes(text, "'"); }

std::string InSql(const table::TableName& name) {
  return QuoteName(name.schema) + "." + QuoteName(name.name);
}

std::string ConsumeWord(std::string_view& sql) {
  std::string word;
  if (!sql.starts_with('`') && !sql.starts_with('\'')) {
    for (; !sql.empty() && (absl::ascii_isalnum(sql[0]) || sql[0] == '_'); sql.remove_prefix(1))
      word += sql[0];
    return word;
  }
  constexpr std::string_view kEscapes = "0bfnrt";
  constexpr std::string_view kEscaped("\0\b\f\n\r\t", kEscapes.size());
  size_t at = 1;
  for (; at < sql.size() && sql[at] != sql[0]; ++at) {
    const bool is_escape = sql[at] == '\\' && at + 1 < sql.size();
    const char c = sql[is_escape ? ++at : at];
    word += is_escape && kEscapes.contains(c) ? kEscaped[kEscapes.find(c)] : c;
  }
  sql.remove_prefix(std::min(at + 1, sql.size()));
  return word;
}

std::vector<std::string_view> SplitArguments(std::string_view text) {
  std::vector<std::string_view> arguments;
  int depth = 0;
  const char* start = text.data();
  const auto end_one = [&] {
    arguments.push_back(absl::StripAsciiWhitespace({start, text.data()}));
  };
  while (!text.empty()) {
    if (text[0] == '`' || text[0] == '\'') {
      ConsumeWord(text);
      continue;
    }
    depth += static_cast<int>(text[0] == '(') - static_cast<int>(text[0] == ')');
    if (text[0] == ',' && depth == 0) {
      end_one();
      start = text.data() + 1;
    }
    text.remove_prefix(1);
  }
  end_one();
  return arguments;
}

bool Mentions(std::string_view expression, std::string_view column) {
  while (!expression.empty()) {
    const size_t before = expression.size();
    const bool is_text = expression[0] == '\'';
    if (ConsumeWord(expression) == column && !is_text && !expression.starts_with('(')) return true;
    if (expression.size() == before) expression.remove_prefix(1);
  }
  return false;
}

}  // namespace oncesink::clickhouse_sink
