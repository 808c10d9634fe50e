#include "idempotency/ledger/redis_ledger.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "clients/redis/server_info.h"
#include "idempotency/ledger/position_fields.h"

namespace oncesink {
namespace {

using redis::Reply;

constexpr int kRedisClaimAttempts = 5;

absl::Status Damaged(std::string_view key) {
  return NeedsOperator("the ledger's key ", key,
                       " is damaged or missing; restore Redis from a backup");
}

std::string ChunkField(const ChunkRef& chunk) {
  return absl::StrCat(chunk.id, ":", chunk.committed_ms);
}

// Splits "text:number".
template <typename Int>
std::optional<std::string_view> SplitNumber(std::string_view text, Int& number) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || !absl::SimpleAtoi(text.substr(colon + 1), &number))
    return std::nullopt;
  return text.substr(0, colon);
}

std::optional<Ownership> ParseOwnership(const Partition& partition, const Reply& pairs) {
  std::map<std::string_view, std::string> fields;
  for (size_t i = 0; i + 1 < pairs.items.size(); i += 2)
    fields[pairs.items[i].text] = pairs.items[i + 1].text;
  Ownership stored = {{partition}, fields["owner"], fields["token"]};
  for (const PositionField& field : PositionFields()) {
    // A field that the hash lacks is empty. Ledgers of older releases have no `plan`.
    const std::string& text = fields[field.name];
    int64_t number = 0;
    const bool is_sound = field.is_number() ? absl::SimpleAtoi(text, &number) &&
                                                  field.set_number(stored.position, number)
                                            : field.set_bytes(stored.position, text);
    if (!is_sound) return std::nullopt;
  }
  return stored;
}

}  // namespace

RedisLedger::RedisLedger(redis::Connection& redis, const LedgerConfig& config,
                         int64_t wait_replicas)
    : redis_(redis), root_(RootOf(config)), wait_replicas_(wait_replicas) {}

absl::StatusOr<std::optional<LedgerState>> RedisLedger::Read() {
  redis_.Queue({"HMGET", Key("state"), "format", "scope", "id_hash"});
  redis_.Queue({"SMEMBERS", Key("partitions")});
  ASSIGN_OR_RETURN(const std::vector<Reply> replies, redis_.Flush());
  const std::vector<Reply>& head = replies[0].items;
  if (head.at(0).is_nil) return std::nullopt;
  int64_t format = 0;
  if (!absl::SimpleAtoi(head[0].text, &format)) return Damaged(Key("state"));
  RETURN_IF_ERROR(CheckFormat(format));

  std::set<Partition> partitions;
  for (const Reply& member : replies[1].items) {
    int32_t index = 0;
    const std::optional<std::string_view> topic = SplitNumber(member.text, index);
    if (!topic) return Damaged(Key("partitions"));
    partitions.insert({std::string(*topic), index});
  }
  for (const Partition& partition : partitions)
    redis_.Queue({"HGETALL", Key("position", partition)});
  ASSIGN_OR_RETURN(const std::vector<Reply> positions, redis_.Flush());
  LedgerState state = {{head.at(1).text, head.at(2).text}};
  for (const Partition& partition : partitions) {
    std::optional<Ownership> stored = ParseOwnership(partition, positions[state.partitions.size()]);
    if (!stored) return Damaged(Key("position", partition));
    state.partitions.push_back(*std::move(stored));
  }
  return state;
}

absl::StatusOr<std::vector<ChunkRef>> RedisLedger::ListChunks(
    absl::Span<const Partition> partitions) {
  std::vector<ChunkRef> chunks;
  for (const Partition& partition : partitions) {
    const std::string key = Key("chunk-ids", partition);
    // In pages, so as not to hold Redis up. A scan may give a member twice.
    std::set<std::string> fields;
    std::string cursor = "0";
    do {
      ASSIGN_OR_RETURN(const Reply page, redis_.Run({"SSCAN", key, cursor, "COUNT", "2000"}));
      cursor = page.items.at(0).text;
      for (const Reply& member : page.items.at(1).items) fields.insert(member.text);
    } while (cursor != "0");

    for (const std::string& field : fields) {
      int64_t id = 0;
      int64_t committed_ms = 0;
      if (!absl::SimpleAtoi(SplitNumber(field, committed_ms).value_or(""), &id))
        return Damaged(key);
      chunks.push_back({ChunkId{id}, partition, committed_ms});
    }
  }
  return chunks;
}

absl::StatusOr<std::vector<Chunk>> RedisLedger::LoadChunks(absl::Span<const ChunkRef> chunks) {
  for (const ChunkRef& chunk : chunks)
    redis_.Queue({"HGET", Key("chunks", chunk.partition), ChunkField(chunk)});
  ASSIGN_OR_RETURN(std::vector<Reply> replies, redis_.Flush());
  std::vector<Chunk> loaded;
  for (size_t i = 0; i < chunks.size(); ++i) {
    if (!replies[i].is_nil) loaded.push_back({chunks[i], std::move(replies[i].text)});
  }
  return loaded;
}

absl::Status RedisLedger::ScanDeadLetters(const LetterRef& first, LetterVisitor visit) {
  RETURN_IF_ERROR(Read().status());
  for (std::string after = "[" + SortKey(first);;) {
    ASSIGN_OR_RETURN(const Reply page, redis_.Run({"ZRANGE", Key("letter-ids"), after, "+", "BYLEX",
                                                   "LIMIT", "0", "50"}));
    if (page.items.empty()) return absl::OkStatus();
    after = "(" + page.items.back().text;
    for (const Reply& field : page.items) redis_.Queue({"HGET", Key("letters"), field.text});
    ASSIGN_OR_RETURN(const std::vector<Reply> letters, redis_.Flush());
    for (const Reply& packed : letters) {
      if (packed.is_nil) continue;
      ASSIGN_OR_RETURN(const DeadLetter letter, UnpackLetter(packed.text));
      ASSIGN_OR_RETURN(const bool goes_on, visit(letter));
      if (!goes_on) return absl::OkStatus();
    }
  }
}

// An ACL that was written for an earlier release may lack ZCARD.
absl::StatusOr<int64_t> RedisLedger::CountDeadLetters() {
  const absl::StatusOr<Reply> count = redis_.Run({"ZCARD", Key("letter-ids")});
  if (count.status().message().contains("NOPERM")) return Ledger::CountDeadLetters();
  RETURN_IF_ERROR(count.status());
  return count->number;
}

absl::Status RedisLedger::CheckNoAnomaly() {
  ASSIGN_OR_RETURN(const Reply anomaly, redis_.Run({"HGET", Key("state"), kAnomalyField}));
  if (anomaly.is_nil) return absl::OkStatus();
  return NeedsOperator(
      "Redis refused a command after its step had begun, so its record counts as written and is "
      "not whole (",
      anomaly.text, "); mend the data, then run in Redis: HDEL ", Key("state"), " ", kAnomalyField);
}

absl::StatusOr<Lease> RedisLedger::Claim(const ClaimRequest& request) {
  // After a failover this may be a server with other settings.
  RETURN_IF_ERROR(redis::Inspect(redis_, wait_replicas_).status());
  RETURN_IF_ERROR(CheckNoAnomaly());
  for (int attempt = 1;; ++attempt) {
    ASSIGN_OR_RETURN(const std::optional<LedgerState> before, Read());
    RETURN_IF_ERROR(CheckClaim(before, request));
    // A script, since a busy owner's commits would break every WATCH.
    absl::Status status = ClaimStep(before, request).RunScript(redis_, {}).status();
    if (status.ok()) break;
    if (OutcomeOf(status) != Outcome::kFenced) return status;
    if (attempt == kRedisClaimAttempts)
      return Unavailable("other workers keep claiming at the same moment");
  }
  RETURN_IF_ERROR(AwaitReplicas());

  // If the token is still ours, nobody can have moved these positions since the claim.
  ASSIGN_OR_RETURN(const std::optional<LedgerState> after, Read());
  Lease lease = {request.token};
  for (const Position& wanted : request.partitions) {
    const Ownership* stored = after ? after->Find(wanted.partition) : nullptr;
    if (stored == nullptr || stored->token != request.token)
      return Fenced(wanted.partition, " was claimed again at once");
    lease.positions.push_back(stored->position);
  }
  return lease;
}

// Its guards hold just while all that CheckClaim has looked at stays the same.
RedisStep RedisLedger::ClaimStep(const std::optional<LedgerState>& state,
                                 const ClaimRequest& request) const {
  RedisStep step = {Key("state")};
  step.guards = {{step.state_key, "format", state ? absl::StrCat(kLedgerFormat) : ""},
                 {step.state_key, "scope", state ? state->recipe.scope : ""},
                 {step.state_key, "id_hash", state ? state->recipe.id_hash : ""}};
  step.commands.AddCopy({"HSET", step.state_key, "format", absl::StrCat(kLedgerFormat), "scope",
                         request.recipe.scope, "id_hash", request.recipe.id_hash});

  std::set<Partition> added;
  const auto add_if_missing = [&](const Position& position) {
    if ((state && state->Find(position.partition) != nullptr) ||
        !added.insert(position.partition).second)
      return;
    step.guards.push_back({Key("position", position.partition), "next_offset"});
    step.commands.AddCopy({"SADD", Key("partitions"), absl::StrCat(position.partition)});
    AddPosition(position, step.commands);
  };
  if (!state) std::ranges::for_each(*request.first_start, add_if_missing);
  for (const Position& wanted : request.partitions) {
    add_if_missing(wanted);
    const std::string key = Key("position", wanted.partition);
    const Ownership* stored = state ? state->Find(wanted.partition) : nullptr;
    if (request.only_if_owner && stored != nullptr)
      step.guards.push_back({key, "owner", stored->owner});
    step.commands.AddCopy({"HSET", key, "owner", request.owner, "token", request.token});
  }
  if (request.forget_ids && state) {
    for (const Ownership& stored : state->partitions) {
      for (const char* kind : {"chunks", "chunk-ids"})
        step.commands.AddCopy({"UNLINK", Key(kind, stored.position.partition)});
    }
  }
  return step;
}

void RedisLedger::AddPosition(const Position& position, redis::Commands& commands) const {
  commands.AddCopy({"HSET", Key("position", position.partition)});
  for (const PositionField& field : PositionFields()) {
    commands.Extend(field.name);
    commands.Extend(commands.Keep(field.is_number() ? absl::StrCat(field.get_number(position))
                                                    : field.get_bytes(position)));
  }
}

RedisStep RedisLedger::StepFor(const Lease& lease, const LedgerUpdate& update) const {
  RedisStep step = {Key("state")};
  redis::Commands& commands = step.commands;
  for (const LedgerUpdate::Move& move : update.moves) {
    step.guards.push_back({Key("position", move.to.partition), "token", lease.token});
    step.guards.push_back({step.guards.back().key, "next_offset", absl::StrCat(move.from)});
    AddPosition(move.to, commands);
  }
  for (const ChunkRef& chunk : update.dropped_chunks) {
    commands.AddCopy({"HDEL", Key("chunks", chunk.partition), ChunkField(chunk)});
    commands.AddCopy({"SREM", Key("chunk-ids", chunk.partition), ChunkField(chunk)});
  }
  for (const Chunk& chunk : update.new_chunks) {
    commands.AddCopy({"SADD", Key("chunk-ids", chunk.ref.partition), ChunkField(chunk.ref)});
    commands.AddCopy({"HSET", Key("chunks", chunk.ref.partition), ChunkField(chunk.ref)});
    commands.Extend(chunk.packed);
  }
  for (const DeadLetter& letter : update.letters) {
    commands.AddCopy({"ZADD", Key("letter-ids"), "0", SortKey(letter.ref())});
    commands.AddCopy({"HSET", Key("letters"), SortKey(letter.ref()), PackLetter(letter)});
  }
  for (const LetterRef& letter : update.dropped_letters) {
    commands.AddCopy({"ZREM", Key("letter-ids"), SortKey(letter)});
    commands.AddCopy({"HDEL", Key("letters"), SortKey(letter)});
  }
  return step;
}

absl::Status RedisLedger::Write(const Lease& lease, const LedgerUpdate& update) {
  RETURN_IF_ERROR(StepFor(lease, update).RunTransaction(redis_));
  return AwaitReplicas();
}

absl::Status RedisLedger::Delete() {
  ASSIGN_OR_RETURN(const std::optional<LedgerState> state, Read());
  RedisStep step = {Key("state")};
  for (const char* kind : {"state", "partitions", "letters", "letter-ids"})
    step.commands.AddCopy({"UNLINK", Key(kind)});
  for (const Ownership& stored : state.value_or(LedgerState()).partitions) {
    for (const char* kind : {"position", "chunks", "chunk-ids"})
      step.commands.AddCopy({"UNLINK", Key(kind, stored.position.partition)});
  }
  RETURN_IF_ERROR(step.RunScript(redis_, {}).status());
  return AwaitReplicas();
}

absl::Status RedisLedger::AwaitReplicas() {
  if (wait_replicas_ == 0) return absl::OkStatus();
  const std::string timeout_ms = absl::StrCat(absl::ToInt64Milliseconds(redis_.timeout() / 2));
  const absl::StatusOr<Reply> replicas =
      redis_.Run({"WAIT", absl::StrCat(wait_replicas_), timeout_ms});
  // The step is on the primary, and whether it outlasts a failover is unknown.
  if (!replicas.ok()) return ReplyLost(replicas.status().message());
  if (replicas->number >= wait_replicas_) return absl::OkStatus();
  return ReplyLost("only ", replicas->number, " of ", wait_replicas_,
                   " Redis replicas confirmed the last step");
}

redis::Commands RedisLedger::SampleCommands() const {
  redis::Commands commands;
  const std::string_view key = commands.Keep(Key("state"));
  for (const char* name : {"HGETALL", "SMEMBERS", "WATCH", "UNLINK"}) commands.Add({name, key});
  for (const char* name : {"HGET", "HMGET", "HDEL", "SADD", "SREM", "SSCAN", "ZREM"})
    commands.Add({name, key, "0"});
  for (const char* name : {"HSET", "ZADD", "ZRANGE"}) commands.Add({name, key, "0", "0"});
  for (const char* name : {"MULTI", "EXEC"}) commands.Add({name});
  if (wait_replicas_ > 0) commands.Add({"WAIT", "0", "0"});
  return commands;
}

}  // namespace oncesink
