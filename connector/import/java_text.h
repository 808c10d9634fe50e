// Java's small languages, in ours. Each returns nothing if there is no counterpart.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace oncesink::importer {

enum class PatternUse { kToRead, kToWrite };

// Takes a pattern of SimpleDateFormat, whose zone is UTC.
std::optional<std::string> TimePatternFor(std::string_view java, PatternUse use);

// Takes the replacement of a regex, and gives the `to` of a topic step.
std::optional<std::string> ReplacementFor(std::string_view java, const std::string& regex);

}  // namespace oncesink::importer
