#include "record/selector.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace oncesink {
namespace {

constexpr std::array<std::string_view, 9> kRoots = {
    "key", "value", "headers", "topic", "partition", "offset", "timestamp", "envelope", "item"};

// What a name after a dot cannot hold.
constexpr std::string_view kNeedsQuotes = ".[]{}\"'?*, \t\r\n\f\v\\";

absl::StatusOr<std::string> TakeQuotedName(std::string_view& text) {
  const char quote = text[0];
  std::string name;
  for (size_t i = 1; i < text.size(); ++i) {
    if (text[i] == quote) {
      text.remove_prefix(i + 1);
      return name;
    }
    if (text[i] == '\\' && i + 1 < text.size()) ++i;
    name += text[i];
  }
  return BadData("a quote is not closed");
}

Value PickHeader(const Record& record, std::string_view name) {
  for (size_t i = record.headers.size(); i-- > 0;) {
    const Header& header = record.headers[i];
    if (header.name == name)
      return header.value ? Value::StringOrBytes(*header.value) : Value::Null();
  }
  return {};
}

Value PickTopicPart(std::string_view topic, size_t index) {
  for (const std::string_view part : absl::StrSplit(topic, '.')) {
    if (index-- == 0) return Value::String(part);
  }
  return {};
}

std::string_view Print(int64_t number, Selector::Scratch& scratch) {
  return {scratch.data(),
          std::to_chars(scratch.data(), scratch.data() + scratch.size(), number).ptr};
}

}  // namespace

absl::StatusOr<Selector> Selector::Parse(std::string_view text) {
  return ParseIn(Dialect::kUsual, text);
}

absl::Status Selector::ParseRoot(Dialect dialect, std::string_view root, std::string_view text) {
  if (dialect == Dialect::kOfResponse) {
    root_ = absl::AsciiStrToLower(root) == "item" ? Root::kValue : Root::kKey;
    root_name_ = root_ == Root::kValue ? "item" : "response";
    if (absl::AsciiStrToLower(root) == root_name_) return absl::OkStatus();
    return BadData("the selector ", Quoted(text), " must start with response or item");
  }
  const auto roots = absl::MakeConstSpan(kRoots).first(kRoots.size() -
                                                       (dialect == Dialect::kWithItemRoot ? 0 : 1));
  const auto* found = std::ranges::find(roots, absl::AsciiStrToLower(root));
  if (found == roots.end()) {
    std::string hint = Suggestion(root, std::vector<std::string>(roots.begin(), roots.end()));
    if (hint.empty() || !text.contains('.')) {
      const std::string_view field = absl::StripPrefix(text, "$.");
      hint = absl::StrCat("; did you mean ", Quoted(absl::StrCat("value.", field)), "?");
      if (dialect == Dialect::kWithItemRoot)
        absl::StrAppend(&hint, " With `each`, an item's field is ",
                        Quoted(absl::StrCat("item.", field)));
    }
    return BadData(
        "the selector ", Quoted(text),
        " must start with key, value, envelope, headers, topic, partition, offset or timestamp",
        hint);
  }
  root_ = static_cast<Root>(found - roots.begin());
  root_name_ = *found;
  return absl::OkStatus();
}

absl::StatusOr<Selector> Selector::ParseIn(Dialect dialect, std::string_view text) {
  if (text.starts_with("{{")) return BadData("a selector has no braces; write it as in value.id");
  text = absl::StripAsciiWhitespace(text);
  const std::string_view root = text.substr(0, text.find_first_of(".["));
  Selector selector;
  RETURN_IF_ERROR(selector.ParseRoot(dialect, root, text));
  absl::Status status = selector.ParseSteps(dialect, text.substr(root.size()));
  status.Update(selector.CheckSteps());
  RETURN_IF_ERROR(At(absl::StrCat("the selector ", Quoted(text)), status));

  selector.text_ = selector.TextUpTo(selector.steps_.size());
  return selector;
}

std::string Selector::TextUpTo(size_t depth) const {
  std::string text(root_name_);
  for (const Step& step : absl::MakeConstSpan(steps_).first(depth)) {
    const auto* name = std::get_if<std::string>(&step);
    if (std::holds_alternative<EveryItem>(step)) {
      text += "[*]";
    } else if (name == nullptr) {
      absl::StrAppend(&text, "[", std::get<size_t>(step), "]");
    } else if (name->empty() || name->find_first_of(kNeedsQuotes) != std::string::npos) {
      absl::StrAppend(&text, "[\"", absl::StrReplaceAll(*name, {{"\\", "\\\\"}, {"\"", "\\\""}}),
                      "\"]");
    } else {
      absl::StrAppend(&text, ".", *name);
    }
  }
  return text;
}

absl::Status Selector::ParseSteps(Dialect dialect, std::string_view text) {
  // A header has no parts, so its dots need no quotes.
  if (root_ == Root::kHeaders && text.size() > 1 && text[0] == '.') {
    steps_.emplace_back(std::string(text.substr(1)));
    return absl::OkStatus();
  }
  while (!text.empty()) {
    if (absl::ConsumePrefix(&text, ".")) {
      const std::string_view name = text.substr(0, text.find_first_of(kNeedsQuotes));
      if (name.empty()) return BadData("a name must follow each dot");
      steps_.emplace_back(std::string(name));
      text.remove_prefix(name.size());
      continue;
    }
    if (!absl::ConsumePrefix(&text, "[")) {
      return BadData("a name with ", Quoted(text.substr(0, 1)),
                     " goes in brackets, as in value[\"a b\"]");
    }
    if (text.starts_with('"') || text.starts_with('\'')) {
      ASSIGN_OR_RETURN(std::string name, TakeQuotedName(text));
      steps_.emplace_back(std::move(name));
    } else if (absl::ConsumePrefix(&text, "*")) {
      if (dialect != Dialect::kWithEveryItem)
        return BadData("[*] serves only in the fields that a step of transform changes",
                       dialect == Dialect::kWithItemRoot ? "; with `each`, write item" : "");
      steps_.emplace_back(EveryItem());
    } else {
      const std::string_view digits = text.substr(0, text.find(']'));
      size_t index = 0;
      if (!absl::SimpleAtoi(digits, &index))
        return BadData("brackets hold an index from 0, or a quoted name");
      steps_.emplace_back(index);
      text.remove_prefix(digits.size());
    }
    if (!absl::ConsumePrefix(&text, "]")) return BadData("a bracket is not closed");
  }
  return absl::OkStatus();
}

absl::Status Selector::CheckSteps() const {
  const bool one = steps_.size() == 1;
  switch (root_) {
    case Root::kKey:
    case Root::kValue:
    case Root::kEnvelope:
    case Root::kItem:
      return absl::OkStatus();
    case Root::kHeaders:
      if (one && std::holds_alternative<std::string>(steps_[0])) return absl::OkStatus();
      return BadData("name one header, as in headers.trace-id");
    case Root::kTopic:
      if (steps_.empty() || (one && std::holds_alternative<size_t>(steps_[0])))
        return absl::OkStatus();
      return BadData("a topic has only numbered parts, as in topic[2]");
    default:
      return steps_.empty() ? absl::OkStatus() : BadData("a number has no parts");
  }
}

config::Type<Selector> Selector::TypeIn(Dialect dialect) {
  return config::Plain(config::Parsed<Selector>(
      {"selector"}, [dialect](std::string_view text) { return ParseIn(dialect, text); }));
}

Selector Selector::Identity() {
  Selector selector;
  selector.root_ = Root::kIdentity;
  selector.text_ = "auto";
  return selector;
}

Selector Selector::OfField(std::string_view name) {
  Selector selector;
  selector.steps_.emplace_back(std::string(name));
  selector.text_ = selector.TextUpTo(1);
  return selector;
}

Selector Selector::OfParentKey(size_t place, std::string text) {
  Selector selector;
  selector.root_ = Root::kParentKey;
  selector.steps_.emplace_back(place);
  selector.text_ = std::move(text);
  return selector;
}

Selector Selector::OfPosition() {
  Selector selector;
  selector.root_ = Root::kPosition;
  selector.text_ = "position";
  return selector;
}

Selector Selector::ForItem() const {
  Selector selector = *this;
  if (root_ == Root::kItem) selector.root_ = Root::kValue;
  if (root_ == Root::kValue) selector.root_ = Root::kOuterValue;
  return selector;
}

Value Selector::Pick(const Record& record, Scratch& scratch) const {
  switch (root_) {
    case Root::kKey:
    case Root::kValue:
    case Root::kEnvelope:
    case Root::kItem:
    case Root::kOuterValue:
    case Root::kParentKey:
      return PickFrom(RootOf(record));
    case Root::kPosition:
      return Value::Number(Print(record.item->position, scratch)).As(DeclaredType::kInt32);
    case Root::kIdentity:
      return record.envelope != nullptr ? record.envelope->identity : Value();
    case Root::kHeaders:
      return PickHeader(record, std::get<std::string>(steps_[0]));
    case Root::kTopic:
      return steps_.empty() ? Value::String(record.topic())
                            : PickTopicPart(record.topic(), std::get<size_t>(steps_[0]));
    case Root::kPartition:
      return Value::Number(Print(record.partition->index, scratch));
    case Root::kOffset:
      return Value::Number(Print(std::to_underlying(record.offset), scratch));
    case Root::kTimestamp:
      if (record.timestamp_ms < 0) return Value::Null();
      return Value::Number(Print(record.timestamp_ms, scratch), TimeUnit::kMillis);
  }
  std::unreachable();
}

// Absent for the roots that are not made of JSON's parts.
Value Selector::RootOf(const Record& record) const {
  if (root_ == Root::kValue) return record.value;
  if (root_ == Root::kKey) return record.key;
  if (root_ == Root::kOuterValue) return record.item->outer_value;
  if (root_ == Root::kParentKey) return Value::Array(record.item->parent_key);
  return root_ == Root::kEnvelope && record.envelope != nullptr ? record.envelope->fields : Value();
}

absl::Status Selector::CheckReach(const Record& record) const {
  const Value root = RootOf(record);
  for (size_t depth = 0; depth < steps_.size(); ++depth) {
    if (!LooksLikeDocument(Descend(root, depth))) continue;
    const std::string holder = TextUpTo(depth);
    return BadData(text_, " finds nothing, since ", holder,
                   " is a string; to read the JSON that it holds, add ", holder,
                   " to format.json_fields");
  }
  return absl::OkStatus();
}

Value Selector::Replace(const Value& root, const Value& part, Arena& arena, size_t depth) const {
  if (depth == steps_.size()) return part;
  const absl::Span<Value> children = arena.CopyAll(root.children());
  const auto* name = std::get_if<std::string>(&steps_[depth]);
  // Of a repeated field, the last counts.
  Value& child = name != nullptr
                     ? *std::ranges::find(children.rbegin(), children.rend(), *name, &Value::name)
                     : children[std::get<size_t>(steps_[depth])];
  child = Replace(child, part, arena, depth + 1).Named(child.name());
  // What a schema says of its parts no longer holds.
  return (name != nullptr ? Value::Object(children) : Value::Array(children))
      .As(DeclaredType::kStructure);
}

bool Selector::Contains(const Selector& other) const {
  return root_ == other.root_ && std::ranges::mismatch(steps_, other.steps_).in1 == steps_.end();
}

bool Selector::reads_row() const {
  return root_ == Root::kValue ||
         (root_ == Root::kEnvelope && !steps_.empty() && steps_[0] == Step("after"));
}

bool Selector::is_per_event() const {
  // Debezium's, and those of CloudEvents.
  static constexpr std::array<std::string_view, 19> kOfAnEvent = {
      "op",           "ts_ms",           "ts_us",        "ts_ns",       "transaction",
      "source.ts_ms", "source.ts_us",    "source.ts_ns", "source.lsn",  "source.sequence",
      "source.txId",  "source.scn",      "source.gtid",  "source.file", "source.pos",
      "source.row",   "source.snapshot", "id",           "time"};
  if (root_ != Root::kEnvelope) return root_ == Root::kOffset || root_ == Root::kTimestamp;
  const std::string path = absl::StrCat(absl::StripPrefix(text_, "envelope."), ".");
  return std::ranges::any_of(kOfAnEvent, [&](std::string_view start) {
    return path.starts_with(start) && path[start.size()] == '.';
  });
}

Value Selector::Descend(Value value, size_t depth) const {
  for (const Step& step : absl::MakeConstSpan(steps_).first(depth)) {
    const auto* name = std::get_if<std::string>(&step);
    const auto* index = std::get_if<size_t>(&step);
    value = name != nullptr ? value.Field(*name) : index != nullptr ? value.Item(*index) : Value();
  }
  return value;
}

std::optional<std::string_view> Selector::value_field() const { return FieldUnder(Root::kValue); }

std::optional<std::string_view> Selector::outer_field() const {
  return FieldUnder(Root::kOuterValue);
}

std::optional<std::string_view> Selector::FieldUnder(Root root) const {
  if (root_ != root || steps_.empty()) return std::nullopt;
  const auto* name = std::get_if<std::string>(&steps_.front());
  if (name == nullptr) return std::nullopt;
  return *name;
}

}  // namespace oncesink
