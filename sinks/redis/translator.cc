#include "sinks/redis/translator.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "idempotency/ledger/redis_ledger.h"
#include "record/decimal.h"

namespace oncesink::redis_sink {
namespace {

// Lua passes a command fewer than 8,000 arguments.
constexpr size_t kMaxFields = 3000;
// The rehearsal compares no longer ones.
constexpr size_t kMaxVersionBytes = 100;

// Of a repeated field the last counts, and this is asked only once an object is known to be small.
bool IsFinal(const Value& object, const Value& field) {
  return object.Field(field.name()).name().data() == field.name().data();
}

// The module would refuse these only once a step has begun.
absl::Status CheckFitsJsonModule(const Value& value, int depth) {
  constexpr int kDeepestDocument = 127;
  if (value.is_container() && depth > kDeepestDocument)
    return BadData("the value is nested more than ", kDeepestDocument, " levels deep");
  if (double number = 0; value.kind() == Value::Kind::kNumber &&
                         (!absl::SimpleAtod(value.text(), &number) || !std::isfinite(number)))
    return BadData(Describe(value), " is too large for Redis's JSON");
  for (const Value& part : value.children()) RETURN_IF_ERROR(CheckFitsJsonModule(part, depth + 1));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> PreviewCommands(const Config& config, const Record& record) {
  redis::Commands commands;
  RETURN_IF_ERROR(Translator(config.commands, commands).Add(record));
  std::vector<std::string> lines;
  for (size_t i = 0; i < commands.size(); ++i) {
    const redis::Command command = commands[i];
    lines.push_back(command[0] == kIfNewer ? absl::StrCat("unless ", command[1], " has a higher ",
                                                          command[2], " than ", command[3], ":")
                                           : absl::StrJoin(command, " "));
  }
  return absl::StrJoin(lines, "\n");
}

absl::Status Translator::Add(const Record& record) {
  const size_t before = out_.size();
  for (const CommandConfig& config : configs_) {
    const absl::Status status = AddOne(config, record);
    if (status.ok()) continue;
    out_.Truncate(before);
    return configs_.size() > 1
               ? At(absl::StrCat("commands[", &config - configs_.data(), "]"), status)
               : status;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> Translator::Render(std::string_view option, const Template& text,
                                                    const Record& record) {
  if (record.is_tombstone()) RETURN_IF_ERROR(At(option, text.CheckFindsDeleted(record)));
  scratch_.clear();
  if (const absl::Status status = text.Render(record, scratch_); !status.ok())
    return At(option, status);
  return out_.Keep(scratch_);
}

// What hset and xadd spread over fields. Absent where the value is only text.
absl::StatusOr<Value> Translator::ObjectOf(const CommandConfig& config, const Record& record) {
  if (config.value_is_object) {
    ASSIGN_OR_RETURN(const std::string_view json, Render("value", *config.value, record));
    if (!parser_) parser_.emplace();
    return parser_->Parse(json, out_.arena());
  }
  Selector::Scratch scratch;
  const Template::Hole* hole = config.value ? config.value->only_hole() : nullptr;
  const Value value = !config.value     ? record.value
                      : hole != nullptr ? hole->selector.Pick(record, scratch)
                                        : Value();
  return value.kind() == Value::Kind::kObject ? value : Value();
}

absl::StatusOr<std::string_view> Translator::DocumentOf(const CommandConfig& config,
                                                        const Record& record) {
  scratch_.clear();
  if (config.value) RETURN_IF_ERROR(At("value", config.value->Render(record, scratch_)));
  if (!config.value) AppendJson(record.value, scratch_);
  const std::string_view json = out_.Keep(scratch_);
  if (!parser_) parser_.emplace();
  ASSIGN_OR_RETURN(const Value document, parser_->Parse(json, out_.arena()));
  RETURN_IF_ERROR(CheckFitsJsonModule(document, 1));
  return json;
}

absl::StatusOr<std::string_view> Translator::ValueOf(const CommandConfig& config,
                                                     const Record& record) {
  if (!config.value && config.is_counter()) return "1";
  if (config.verb == Verb::kJsonSet) return DocumentOf(config, record);
  if (!config.value && record.is_verbatim) return *record.value_bytes;
  if (!config.value) {
    scratch_.clear();
    AppendText(record.value, scratch_);
    return out_.Keep(scratch_);
  }
  ASSIGN_OR_RETURN(const std::string_view text, Render("value", *config.value, record));
  if (!config.is_counter()) return text;
  if (config.counts_floats()) {
    absl::StatusOr<std::string_view> number = ParseScore(text);
    RETURN_IF_ERROR(At("value", number.status()));
    return number;
  }
  const absl::StatusOr<int64_t> amount = ParseIncrement(text);
  if (!amount.ok()) return At("value", amount.status());
  return out_.Keep(absl::AlphaNum(*amount).Piece());
}

// In milliseconds; empty for none.
absl::StatusOr<std::string_view> Translator::TtlOf(const CommandConfig& config,
                                                   const Record& record) {
  if (!config.ttl) return "";
  ASSIGN_OR_RETURN(const std::string_view text, Render("ttl", *config.ttl, record));
  // Optional holes that all stay empty leave at most a unit.
  Selector::Scratch scratch;
  const auto is_empty = [&](const Template::Part& part) {
    return !part.hole || part.hole->selector.Pick(record, scratch).is_nullish();
  };
  if (config.ttl->has_holes() && std::ranges::all_of(config.ttl->parts(), is_empty)) return "";
  const absl::StatusOr<int64_t> ttl_ms = ParseTtlMs(text);
  if (!ttl_ms.ok()) return At("ttl", ttl_ms.status());
  return out_.Keep(absl::AlphaNum(*ttl_ms).Piece());
}

absl::Status Translator::AddOne(const CommandConfig& config, const Record& record) {
  RETURN_IF_ERROR(At("filter", config.filter.CheckReach(record)));
  if (!config.Takes(record)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string_view key, Render("key", config.key, record));
  if (key.empty()) return BadData("key is empty");
  if (RedisLedger::IsReserved(key)) return BadData("key ", Quoted(key), " is reserved for ledgers");

  if (record.is_tombstone() && config.field && config.verb != Verb::kXadd) {
    ASSIGN_OR_RETURN(const std::string_view field, Render("field", *config.field, record));
    out_.Add({"HDEL", key, field});
  } else if (record.is_tombstone() && config.has_members()) {
    ASSIGN_OR_RETURN(const std::string_view member, Render("value", *config.value, record));
    out_.Add({config.verb == Verb::kSadd ? "SREM" : "ZREM", key, member});
  } else if (record.is_tombstone()) {
    // DEL of a large key would hold Redis up.
    out_.Add({"UNLINK", key});
  } else {
    ASSIGN_OR_RETURN(const std::string_view ttl_ms, TtlOf(config, record));
    RETURN_IF_ERROR(AddWrite(config, record, key, ttl_ms));
    if (!ttl_ms.empty() && config.verb != Verb::kSet) out_.Add({"PEXPIRE", key, ttl_ms});
  }
  return absl::OkStatus();
}

absl::Status Translator::AddWrite(const CommandConfig& config, const Record& record,
                                  std::string_view key, std::string_view ttl_ms) {
  if (!config.field && (config.verb == Verb::kHset || config.verb == Verb::kXadd)) {
    ASSIGN_OR_RETURN(const Value object, ObjectOf(config, record));
    if (object.children().size() > kMaxFields)
      return BadData("the value has more than ", kMaxFields, " fields");
    if (config.verb == Verb::kHset) return AddHash(config, object, key, !ttl_ms.empty());
    if (!object.is_absent()) return AddEntry(config, object, key);
  }

  BeginCommand(config, key);
  if (config.field || config.verb == Verb::kXadd) {
    ASSIGN_OR_RETURN(const std::string_view field,
                     config.field ? Render("field", *config.field, record) : "value");
    out_.Extend(field);
  }
  if (config.score) {
    ASSIGN_OR_RETURN(const std::string_view text, Render("score", *config.score, record));
    const absl::StatusOr<std::string_view> score = ParseScore(text);
    RETURN_IF_ERROR(At("score", score.status()));
    out_.Extend(*score);
  }
  ASSIGN_OR_RETURN(const std::string_view value, ValueOf(config, record));
  out_.Extend(value);
  if (config.verb == Verb::kSet && !ttl_ms.empty()) {
    out_.Extend("PX");
    out_.Extend(ttl_ms);
  }
  if (config.verb == Verb::kRpush && config.maxlen > 0)
    out_.Add({"LTRIM", key, out_.Keep(absl::AlphaNum(-config.maxlen).Piece()), "-1"});
  return absl::OkStatus();
}

// Adds the words that come before those from the record.
void Translator::BeginCommand(const CommandConfig& config, std::string_view key) {
  out_.Add({NameOf(config.verb), key});
  if (config.verb == Verb::kJsonSet) out_.Extend("$");
  if (config.verb != Verb::kXadd) return;
  if (config.maxlen > 0) {
    out_.Extend("MAXLEN");
    if (config.is_maxlen_approximate) out_.Extend("~");
    out_.Extend(out_.Keep(absl::AlphaNum(config.maxlen).Piece()));
  }
  out_.Extend("*");
}

void Translator::ExtendWithFields(const Value& object) {
  for (const Value& field : object.children()) {
    if (field.is_nullish()) continue;
    out_.Extend(field.name());
    scratch_.clear();
    if (field.is_container()) AppendJson(field, scratch_);
    out_.Extend(field.is_container() ? out_.Keep(scratch_) : field.text());
  }
}

absl::Status Translator::AddEntry(const CommandConfig& config, const Value& object,
                                  std::string_view key) {
  if (std::ranges::all_of(object.children(), &Value::is_nullish))
    return BadData("a stream entry needs a field that is not null");
  BeginCommand(config, key);
  ExtendWithFields(object);
  return absl::OkStatus();
}

absl::Status Translator::AddHash(const CommandConfig& config, const Value& object,
                                 std::string_view key, bool has_ttl) {
  if (object.children().empty())
    return BadData(
        "the value is not an object with fields; to store it whole, set sink.field, or to read a "
        "string of JSON, set format.json_fields");
  const auto is_removed = [&](const Value& field) {
    return field.is_nullish() && IsFinal(object, field);
  };
  const bool sets = !std::ranges::all_of(object.children(), &Value::is_nullish);
  const bool removes = std::ranges::any_of(object.children(), is_removed);

  if (config.version) {
    const Value version = object.Field(*config.version);
    if (version.is_container() || version.text().size() > kMaxVersionBytes ||
        !IsJsonNumber(version.text()) ||
        version.text().find_first_of("eE") != std::string_view::npos) {
      return BadData("version field ", *config.version, " is ",
                     version.is_absent() ? "absent" : Describe(version),
                     ", not a plain number of up to 100 digits");
    }
    const int guarded =
        static_cast<int>(sets) + static_cast<int>(removes) + static_cast<int>(has_ttl);
    out_.Add({kIfNewer, key, *config.version, version.text(),
              out_.Keep(absl::AlphaNum(guarded).Piece())});
  }
  if (sets) {
    out_.Add({"HSET", key});
    ExtendWithFields(object);
  }
  if (removes) out_.Add({"HDEL", key});
  for (const Value& field : object.children()) {
    if (removes && is_removed(field)) out_.Extend(field.name());
  }
  return absl::OkStatus();
}

}  // namespace oncesink::redis_sink
