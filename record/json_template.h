#pragma once

#include <optional>

#include "config/types.h"
#include "record/template.h"

namespace oncesink {

// Returns the template of JSON text, with each hole escaped for where it stands. A string that is
// exactly one hole, like a hole outside any string, keeps the type of what fills it.
absl::StatusOr<Template> AsJson(const Template& text);

// Does the same for JSON that is written in a config as an object or a list.
std::optional<Template> ParseJsonTemplate(const config::Field& field);

// Returns the same text, except that what fills a hole between double quotes is escaped as JSON
// does it.
Template EscapingInsideQuotes(const Template& text);

// It is a JSON template where the config has an object, a list or a string that begins like one.
// Otherwise it is plain text.
config::Type<Template> JsonOrTextType();

// It is a JSON template where the config has an object or a list. A string is filled as text, so
// its quotes stay. If it is JSON, no hole can change its structure, and a record that would is bad
// data.
config::Type<Template> JsonOrLiteralTextType();

}  // namespace oncesink
