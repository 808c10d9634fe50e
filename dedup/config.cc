#include "dedup/config.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "idempotency/message_id.h"

namespace oncesink {
namespace {

std::vector<std::string> ScopeNames() { return {"topic", "connector", "partition"}; }

config::Type<Selector> IdPartType() {
  return config::Parsed<Selector>({"selector"}, [](std::string_view text) {
    return absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(text), "auto") ? Selector::Identity()
                                                                            : Selector::Parse(text);
  });
}

}  // namespace

IdRecipe DedupConfig::recipe() const {
  if (!enabled()) return {};
  return {ScopeNames()[std::to_underlying(scope)], MessageId(id).RecipeHash(json_fields)};
}

void DeclareDedup(config::Options& options, DedupConfig& dedup) {
  using config::Default;
  options.Add("dedup.id", dedup.id, config::ListOf(config::Plain(IdPartType())), config::Required(),
              "What identifies a message; or `auto` under an `envelope`. `7` and `\"7\"` are one "
              "ID, and integers keep every digit.");
  options.Add("dedup.ttl", dedup.ttl, config::DurationOrForever(absl::Milliseconds(1)),
              config::Required(), "How long after a delivery its copies are dropped.");
  options.Add("dedup.scope", dedup.scope, config::Choice<ScopeKind>(ScopeNames()), Default("topic"),
              "Where IDs are compared. One worker reads a whole scope, so only `partition` spreads "
              "one topic over workers.");
  options.Add("dedup.on_missing_id", dedup.on_missing_id,
              config::Choice<OnMissingId>({"reject", "pass"}),
              config::Unset("`reject`; `pass` with `auto`"),
              "For an absent, null or empty ID. Such records are never each other's duplicates, "
              "and a tombstone with no ID always passes.");
  options.Add("dedup.max_memory", dedup.max_memory, config::Size(1 << 20, int64_t{1} << 42),
              Default("1GiB"),
              "What this connector's remembered IDs may take in one worker, from 1MiB. Past it "
              "they [move to `dedup.dir`](memory.md#ids-on-disk); none is forgotten early.");
  options.Add("dedup.dir", dedup.dir, config::Path(), config::Unset("the user's cache folder"),
              "A folder on a local disk. It holds only a cache, and workers may share it.");
}

}  // namespace oncesink
