// Templates for the parts of a request, in which a record's text stays text.
#pragma once

#include <string>

#include "config/types.h"
#include "record/template.h"

namespace oncesink::http_sink {

enum class BodyFormat { kJson, kForm, kText, kXml };

// A URL whose path and query may have holes.
struct Url {
  Template text;
  std::string origin;
};

// Either it has holes, or it is read anew from time to time, since it may be a rotating secret.
struct HeaderValue {
  Template text;
  config::Deferred fixed;
};

config::Type<Url> UrlType();
config::Type<Template> MethodType();
config::Type<std::string> HeaderNameType();
config::Type<Template> HeaderTemplateType();
config::Type<config::Map<HeaderValue>> HeadersType();
// `format` is read when the body is parsed.
config::Type<Template> BodyType(const BodyFormat& format);
// Render it for a record whose value is a string with the records' array.
config::Type<Template> BatchBodyType();

// Appends an object's fields as a form.
absl::Status AppendForm(const Value& object, std::string& out);

}  // namespace oncesink::http_sink
