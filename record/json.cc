#include "record/json.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "record/decimal.h"
#include "simdjson.h"

namespace oncesink {
namespace {

namespace json = simdjson::ondemand;
using simdjson::error_code;

static_assert(Arena::kPadding >= simdjson::SIMDJSON_PADDING);

std::string_view TrimEnd(std::string_view token) {
  const auto blank = [](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; };
  while (!token.empty() && blank(token.back())) token.remove_suffix(1);
  return token;
}

absl::Status Explain(error_code error, size_t most_values) {
  switch (error) {
    case simdjson::UTF8_ERROR:
      return BadData("not valid UTF-8");
    case simdjson::EMPTY:
      return BadData("empty, which is not JSON; a tombstone is a null value");
    case simdjson::DEPTH_ERROR:
      return BadData("nested more than ", kMaxNesting, " deep");
    case simdjson::CAPACITY:
      return BadData("holds more than ", most_values, " JSON values");
    case simdjson::STRING_ERROR:
      return BadData("not valid JSON: a string has a bad escape or a lone surrogate");
    case simdjson::NUMBER_ERROR:
      return BadData(
          "not valid JSON: a malformed number or word. NaN needs quotes, and plain text needs the "
          "format text");
    case simdjson::TAPE_ERROR:
    case simdjson::INCOMPLETE_ARRAY_OR_OBJECT:
      return BadData("not valid JSON: a comma, colon, quote or bracket is missing or out of place");
    case simdjson::TRAILING_CONTENT:
      return BadData("not valid JSON: more follows the first value");
    default:
      return BadData("not valid JSON: ", simdjson::error_message(error));
  }
}

}  // namespace

// simdjson's on-demand API is the one that gives a number's own text.
class JsonParser::Walker {
 public:
  explicit Walker(size_t most_values) : most_values_(most_values) {}

  absl::StatusOr<Value> Parse(std::string_view text, Arena& arena) {
    arena_ = &arena;
    has_escapes_ = text.contains('\\');
    values_ = 0;
    open_.clear();
    Value value;
    if (const error_code error = Document(text, value)) return Explain(error, most_values_);
    return value;
  }

 private:
  error_code Document(std::string_view text, Value& out) {
    json::document document;
    SIMDJSON_TRY(
        parser_.iterate(text.data(), text.size(), text.size() + Arena::kPadding).get(document));
    SIMDJSON_TRY(Walk(document, 0, out));
    if (out.is_container())
      return document.at_end() ? simdjson::SUCCESS : simdjson::TRAILING_CONTENT;
    std::string_view token;
    SIMDJSON_TRY(document.raw_json_token().get(token));
    return token.data() + token.size() >= text.data() + text.size() ? simdjson::SUCCESS
                                                                    : simdjson::TRAILING_CONTENT;
  }

  template <typename Node>
  error_code Walk(Node& node, int depth, Value& out) {
    if (++values_ > most_values_) return simdjson::CAPACITY;
    std::string_view token;
    SIMDJSON_TRY(simdjson::simdjson_result<std::string_view>(node.raw_json_token()).get(token));
    token = TrimEnd(token);
    if (token.empty()) return simdjson::TAPE_ERROR;
    if (token[0] == '{' || token[0] == '[') {
      if (depth == kMaxNesting) return simdjson::DEPTH_ERROR;
      const size_t first = open_.size();
      SIMDJSON_TRY(token[0] == '{' ? Fields(node, depth + 1) : Items(node, depth + 1));
      // If the text ends here, simdjson would take the byte after it for the parent's next token.
      if (depth > 0 && node.current_location().error()) return simdjson::INCOMPLETE_ARRAY_OR_OBJECT;
      const absl::Span<const Value> children =
          arena_->CopyAll(absl::MakeConstSpan(open_).subspan(first));
      open_.resize(first);
      out = token[0] == '{' ? Value::Object(children) : Value::Array(children);
    } else if (token[0] == '"') {
      SIMDJSON_TRY(String(node, token, out));
    } else if (token == "true" || token == "false") {
      out = Value::Bool(token[0] == 't');
    } else if (token == "null") {
      out = Value::Null();
    } else if (IsJsonNumber(token)) {
      out = Value::Number(token);
    } else {
      return simdjson::NUMBER_ERROR;
    }
    return simdjson::SUCCESS;
  }

  // A string that is merely skipped could be taken for a key, so each one is consumed.
  template <typename Node>
  error_code String(Node& node, std::string_view token, Value& out) {
    if (has_escapes_ && token.contains('\\')) {
      SIMDJSON_TRY(node.get_string().get(token));
      out = Value::String(arena_->Copy(token));
      return simdjson::SUCCESS;
    }
    SIMDJSON_TRY(node.get_raw_json_string().error());
    if (token.size() < 2 || token.back() != '"') return simdjson::TAPE_ERROR;
    out = Value::String(token.substr(1, token.size() - 2));
    return simdjson::SUCCESS;
  }

  template <typename Node>
  error_code Fields(Node& node, int depth) {
    json::object object;
    SIMDJSON_TRY(node.get_object().get(object));
    for (auto next : object) {
      // A copy of the field would take as long as all the rest.
      SIMDJSON_TRY(next.error());
      json::field& field = next.value_unsafe();
      std::string_view name = field.escaped_key();
      if (has_escapes_ && name.contains('\\')) {
        SIMDJSON_TRY(field.unescaped_key(/*allow_replacement=*/false).get(name));
        name = arena_->Copy(name);
      }
      Value value;
      SIMDJSON_TRY(Walk(field.value(), depth, value));
      open_.push_back(value.Named(name));
    }
    return simdjson::SUCCESS;
  }

  template <typename Node>
  error_code Items(Node& node, int depth) {
    json::array array;
    SIMDJSON_TRY(node.get_array().get(array));
    for (auto next : array) {
      json::value item;
      SIMDJSON_TRY(next.get(item));
      Value value;
      SIMDJSON_TRY(Walk(item, depth, value));
      open_.push_back(value);
    }
    return simdjson::SUCCESS;
  }

  const size_t most_values_;
  json::parser parser_;
  Arena* arena_ = nullptr;
  bool has_escapes_ = false;
  size_t values_ = 0;
  std::vector<Value> open_;  // The children so far of every container that is still open.
};

JsonParser::JsonParser(size_t most_values) : walker_(std::make_unique<Walker>(most_values)) {}

JsonParser::~JsonParser() = default;

absl::StatusOr<Value> JsonParser::Parse(std::string_view text, Arena& arena) {
  return walker_->Parse(absl::StripPrefix(text, "\xEF\xBB\xBF"), arena);
}

}  // namespace oncesink
