// Writes ClickHouse's SQL, and reads the pieces of it that the catalog has.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sinks/table/table_name.h"

namespace oncesink::clickhouse_sink {

// These three return text as SQL spells it.
std::string QuoteName(std::string_view name);
std::string QuoteText(std::string_view text);
std::string InSql(const table::TableName& name);

// Takes a name, or a text in single quotes, from the start of SQL that the server has written.
std::string ConsumeWord(std::string_view& sql);

// Splits at the commas that are in no brackets and no quotes.
std::vector<std::string_view> SplitArguments(std::string_view text);

// Returns whether an expression has that column's name as a word.
bool Mentions(std::string_view expression, std::string_view column);

}  // namespace oncesink::clickhouse_sink
