#include "sinks/redis/config.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "idempotency/ledger/redis_ledger.h"
#include "record/decimal.h"
#include "record/json_template.h"

namespace oncesink::redis_sink {
namespace {

using config::Default;
using config::Options;
using config::Unset;

constexpr std::array<std::string_view, 12> kNames = {
    "SET",    "HSET",    "XADD",        "RPUSH",        "SADD",    "ZADD",
    "INCRBY", "HINCRBY", "INCRBYFLOAT", "HINCRBYFLOAT", "ZINCRBY", "JSON.SET"};
constexpr size_t kMaxCommands = 100;
constexpr int64_t kLongestCap = int64_t{1} << 50;

// A string is JSON text, in which a hole that stands alone keeps the type of what fills it.
std::optional<Template> ParseDocument(const config::Field& field) {
  if (field.node().is_container()) return ParseJsonTemplate(field);
  const std::optional<Template> text = Template::Type().parse(field);
  if (!text) return std::nullopt;
  absl::StatusOr<Template> json = AsJson(*text);
  if (!json.ok()) return field.Fail(json.status().message());
  return *std::move(json);
}

// It is `true` beside maxlen, or the length itself.
config::Type<bool> ApproximateType(CommandConfig& c) {
  return {{.name = "boolean or integer",
           .schema = R"({"type": ["boolean", "integer", "string"]})",
           .exposure = {config::Visibility::kPlain}},
          [&c](const config::Field& field) -> std::optional<bool> {
            const std::optional<std::string> text = field.Text();
            if (!text) return std::nullopt;
            if (!ParseInt64(absl::StripAsciiWhitespace(*text)))
              return config::Boolean().parse(field);
            if (ParseInt64(absl::StripAsciiWhitespace(*text)) == 1)
              return field.Fail("1 may mean true or a length; write true, and set maxlen");
            if (c.maxlen > 0)
              return field.Fail("is a length, so it cannot go with maxlen; write true");
            return config::Integer(1, kLongestCap).parse(field).transform([&](int64_t length) {
              c.maxlen = length;
              return true;
            });
          }};
}

config::Type<Template> ValueType(CommandConfig& c) {
  const config::Type<Template> type = JsonOrLiteralTextType();
  return {type.shape, [type, &c](const config::Field& field) -> std::optional<Template> {
            if (c.is_counter() && field.node().is_container())
              return field.Fail(absl::StrCat("must be a ", c.counts_wholes() ? "whole " : "",
                                             "number, or a template of one, for a counter"));
            if (c.verb == Verb::kJsonSet) return ParseDocument(field);
            c.value_is_object = field.node().kind == config::Node::Kind::kObject;
            return type.parse(field);
          }};
}

void DeclareCommand(Options& options, CommandConfig& c) {
  std::vector<std::string> verbs(kNames.size());
  std::ranges::transform(kNames, verbs.begin(),
                         [](std::string_view name) { return absl::AsciiStrToLower(name); });
  options.Add("command", c.verb, config::Choice<Verb>(verbs), Default("set"),
              "What a record does.");
  options.Add("key", c.key, Template::Type(), Default("{{topic}}:{{key}}"), "The Redis key.");
  options.Add("value", c.value, ValueType(c), Unset("the record's value; `1` for counters"),
              "What is stored or added. For `hset` and `xadd` with no `field`, an object whose "
              "fields are stored.");
  options.Add("field", c.field, Template::Type(), Unset(),
              "The one field, for `hincrby`, `hincrbyfloat`, `hset` and `xadd`.");
  options.Add("score", c.score, Template::Type(), Unset(),
              "The score for `zadd`, and the amount for `zincrby`.");
  options.Add("maxlen", c.maxlen, config::Integer(1, kLongestCap), Unset(),
              "For `xadd` and `rpush`: only the newest so many entries are kept.");
  options.Add("maxlen_approximate", c.is_maxlen_approximate, ApproximateType(c), Unset("`false`"),
              "For `xadd`: Redis may keep a few more, which is faster. It is `true` beside "
              "`maxlen`, or the length in its place.");
  options.Add("ttl", c.ttl, Template::Type(), Unset(),
              "The key expires this long after each write: `24h`, or from the record, with a unit, "
              "as in `{{value.ttl}}s`.");
  options.Add("version", c.version, config::Text(), Unset(),
              "For `hset`: a numeric field of the value. A record never overwrites a hash in which "
              "it is higher.");
  options.Add("on_tombstone", c.ignores_tombstones, config::Choice<bool>({"delete", "ignore"}),
              Unset("`delete` for `set`, `hset` and `json.set`, else `ignore`"),
              "For a record with a null value. `delete` removes a hash's `field` or a set's "
              "member, and otherwise the key.");
}

// What has no holes is the same for every record, and is checked now.
template <typename Parse>
void CheckIfFixed(const Options& options, std::string_view key, const std::optional<Template>& text,
                  Parse parse) {
  if (!text || text->has_holes()) return;
  const absl::Status status =
      parse(text->parts().empty() ? "" : std::string_view(text->parts()[0].text)).status();
  if (!status.ok()) options.Fail(key, status.message());
}

void CheckCommand(const Options& options, CommandConfig& c) {
  const std::string command = absl::StrCat("command ", absl::AsciiStrToLower(NameOf(c.verb)));
  const auto expect = [&](std::string_view key, bool allowed, bool required) {
    if (options.Has(key) && !allowed)
      options.Fail(key, absl::StrCat("has no meaning for ", command));
    if (!options.Has(key) && required) options.Fail(key, absl::StrCat("is required for ", command));
  };
  expect("field", c.verb == Verb::kHset || c.verb == Verb::kXadd || c.counts_in_hash(),
         c.counts_in_hash());
  expect("score", c.has_score(), c.has_score());
  expect("maxlen", c.verb == Verb::kXadd || c.verb == Verb::kRpush, false);
  expect("maxlen_approximate", c.verb == Verb::kXadd, false);
  if (c.is_maxlen_approximate && c.maxlen == 0 && !options.Has("maxlen"))
    options.Fail("maxlen", "is required with maxlen_approximate");
  expect("version", c.verb == Verb::kHset, false);
  if (c.version && c.field)
    options.Fail("version", "is a field of the stored object, so it cannot go with field");
  if (c.verb == Verb::kHset && !c.field && c.value && c.value->only_hole() == nullptr &&
      !c.value_is_object) {
    options.Fail("value",
                 "must be one hole that picks an object, such as {{value.profile}}, or be written "
                 "as an object; or set field");
  }
  if (std::ranges::any_of(c.key.parts(), RedisLedger::IsReserved, &Template::Part::text))
    options.Fail("key", "names the ledger's own keys");
  const std::string_view fixed_key = c.key.parts().size() == 1 && !c.key.has_holes()
                                         ? std::string_view(c.key.parts()[0].text)
                                         : "";
  if (fixed_key.contains("{key") || fixed_key.contains("{value"))
    options.Fail("key", "a hole takes two braces, as in {{key}}");
  if (c.version && c.version->starts_with("value."))
    options.Fail("version", "is the bare name of a field of the stored object, not a selector");
  if (c.deletes() && c.has_members() && !c.value)
    options.Fail("value", "is required, so that a tombstone can name its member, as in {{key}}");
  if (c.deletes() &&
      (c.verb == Verb::kRpush || c.verb == Verb::kXadd ||
       (c.is_counter() && !c.counts_in_hash())) &&
      c.key.depends_only_on_topic()) {
    options.Fail("on_tombstone",
                 "one tombstone would delete what all records share; put {{key}} into key");
  }
  CheckIfFixed(options, "ttl", c.ttl, ParseTtlMs);
  CheckIfFixed(options, "score", c.score, ParseScore);
  if (c.counts_wholes()) CheckIfFixed(options, "value", c.value, ParseIncrement);
  if (c.counts_floats()) CheckIfFixed(options, "value", c.value, ParseScore);
}

void DeclareListedCommand(Options& options, CommandConfig& c) {
  DeclareCommand(options, c);
  options.Add("filter", c.filter, Filter::Type(), Unset(),
              "The command is only for records that pass this.");
}

}  // namespace

std::string_view NameOf(Verb verb) { return kNames.at(std::to_underlying(verb)); }

absl::StatusOr<int64_t> ParseTtlMs(std::string_view text) {
  ASSIGN_OR_RETURN(const absl::Duration ttl,
                   config::ParseDuration(text, absl::Milliseconds(1), absl::Hours(24 * 365 * 100)));
  return absl::ToInt64Milliseconds(ttl);
}

absl::StatusOr<int64_t> ParseIncrement(std::string_view text) {
  const std::optional<int64_t> amount = ParseInt64(absl::StripAsciiWhitespace(text));
  if (!amount) return BadData(Quoted(text), " is not a whole number of 64 bits");
  return *amount;
}

absl::StatusOr<std::string_view> ParseScore(std::string_view text) {
  constexpr int64_t kLargestExact = int64_t{1} << 53;
  text = absl::StripAsciiWhitespace(text);
  const std::optional<Decimal> score = Decimal::Parse(text);
  if (!score || text.size() > 100) return BadData(Quoted(text), " is not a number");
  const int64_t whole = score->Rounded(0).ToInt64().value_or(kLargestExact + 1);
  if (whole > kLargestExact || whole < -kLargestExact || score->whole_digits() < -300) {
    return BadData(Quoted(text), " is beyond what a double keeps exactly");
  }
  return text;
}

void DeclareConfig(Options& options, Config& config) {
  options.Add("type", std::ignore, config::Word({"redis"}), config::Required(),
              "See [the Redis sink](redis.md).");
  redis::DeclareSettings(options, config.server);
  options.Add("wait_replicas", config.wait_replicas, config::Integer(0, 100), Default("0"),
              "After each step, go on only once this many replicas have it.");
  DeclareCommand(options, config.single);
  options.Add(
      "commands", config.commands,
      config::ListOf(config::ObjectOf<CommandConfig>("object", DeclareListedCommand, CheckCommand)),
      Unset(),
      "In place of the keys from `command` on: up to 100 sets of them, each with an optional "
      "`filter`. "
      "A record's commands apply together or not at all.");
}

void CheckConfig(const Options& options, Config& config) {
  redis::CheckSettings(options, config.server);
  if (!options.Has("commands")) {
    CheckCommand(options, config.single);
    config.commands = {config.single};
    return;
  }
  if (config.commands.size() > kMaxCommands)
    options.Fail("commands", absl::StrCat("takes at most ", kMaxCommands));
  Options single;
  DeclareCommand(single, config.single);
  for (const std::string& key : single.Keys()) {
    if (options.Has(key)) options.Fail(key, "has no effect beside commands; move it into the list");
  }
}

}  // namespace oncesink::redis_sink
