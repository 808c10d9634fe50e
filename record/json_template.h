#pragma once

#include <optional>

#include "config/types.h"
#include "record/template.h"

namespace oncesink {

// The template of JSON text, with each hole escaped for where it stands. A string that is exactly
// one hole, like a hole outside any string, keeps the type of what fills it.
absl::StatusOr<Template> AsJson(const Template& text);

// The same, from JSON that is written in a config as an object or a list.
std::optional<Template> ParseJsonTemplate(const config::Field& field);

// A JSON template where the config has an object, a list or a string that begins like one.
// Otherwise plain text.
config::Type<Template> JsonOrTextType();

}  // namespace oncesink
