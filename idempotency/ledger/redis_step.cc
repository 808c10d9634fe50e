#include "idempotency/ledger/redis_step.h"

#include <algorithm>

namespace oncesink {
namespace {

using redis::Reply;

// With the first line, Redis refuses the script up front when it is out of memory or read-only.
// Users' text arrives only as arguments. A rehearsal reads its own with take(), and either passes
// commands to schedule() or returns a list of objections.
constexpr std::string_view kBeforeRehearsal = R"lua(#!lua
local at = 0
local function take()
  at = at + 1
  return ARGV[at]
end

for _ = 1, tonumber(take()) do
  local key = take()
  local field = take()
  if (redis.call('HGET', key, field) or '') ~= take() then return false end
end

local scheduled, count = {}, 0
local function schedule(first, last, owner)
  scheduled[count + 1], scheduled[count + 2], scheduled[count + 3] = first, last, owner
  count = count + 3
end
)lua";

// Should a command fail after all, the rest still run and the position moves, so that nothing is
// ever repeated. The anomaly stops the connector until someone has looked.
constexpr std::string_view kAfterRehearsal = R"lua(
while at < #ARGV do
  local size = tonumber(take())
  schedule(at + 1, at + size, 'the ledger')
  at = at + size
end

local allowed = {}
for i = 1, count, 3 do
  local name = ARGV[scheduled[i]]
  allowed[name] = allowed[name] or redis.acl_check_cmd(unpack(ARGV, scheduled[i], scheduled[i + 1]))
  if not allowed[name] then return redis.error_reply('NOPERM this user may not run ' .. name) end
end

local anomalies = {}
for i = 1, count, 3 do
  local reply = redis.pcall(unpack(ARGV, scheduled[i], scheduled[i + 1]))
  if type(reply) == 'table' and reply.err then
    anomalies[#anomalies + 1] = ARGV[scheduled[i]] .. ' of ' .. scheduled[i + 2] .. ': ' .. reply.err
  end
end
if #anomalies == 0 then return {} end
redis.call('HSET', KEYS[1], 'anomaly', table.concat(anomalies, '; '))
return redis.error_reply('TRYAGAIN a command failed after its step had begun')
)lua";

absl::Status Stale() { return Fenced("the ledger has another owner or position"); }

}  // namespace

absl::Status RedisStep::RunTransaction(redis::Connection& redis,
                                       absl::Span<const redis::Command> more) const {
  std::vector<std::string_view> watch = {"WATCH"};
  for (const Guard& guard : guards) {
    if (watch.back() != guard.key) watch.emplace_back(guard.key);
  }
  if (!guards.empty()) redis.Queue(watch);
  for (const Guard& guard : guards) redis.Queue({"HGET", guard.key, guard.field});
  // Its reply is awaited: were MULTI refused, what follows would run outside any transaction.
  redis.Queue({"MULTI"});
  ASSIGN_OR_RETURN(const std::vector<Reply> stored, redis.Flush());
  if (!std::ranges::equal(guards, absl::MakeConstSpan(stored).subspan(1, guards.size()), {},
                          &Guard::expected, &Reply::text)) {
    redis.Close();
    return Stale();
  }

  for (const redis::Command command : more) redis.Queue(command);
  for (size_t i = 0; i < commands.size(); ++i) redis.Queue(commands[i]);
  ASSIGN_OR_RETURN(const Reply done, redis.Run({"EXEC"}, /*writes=*/true));
  return done.is_nil ? Stale() : absl::OkStatus();
}

absl::StatusOr<std::vector<Reply>> RedisStep::RunScript(redis::Connection& redis,
                                                        const Rehearsal& rehearsal) const {
  // The body goes along each time, which costs microseconds and cannot be lost to SCRIPT FLUSH.
  const std::string script = absl::StrCat(kBeforeRehearsal, rehearsal.lua, kAfterRehearsal);
  redis::Commands eval;
  const auto add_count = [&](size_t count) {
    eval.Extend(eval.Keep(absl::AlphaNum(count).Piece()));
  };
  eval.Add({"EVAL", script});

  // Declared keys are checked against the user's ACL before anything runs.
  add_count(1 + guards.size() + commands.size() + rehearsal.keys.size());
  eval.Extend(state_key);
  for (const Guard& guard : guards) eval.Extend(guard.key);
  for (size_t i = 0; i < commands.size(); ++i) eval.Extend(commands[i][1]);
  for (const std::string_view key : rehearsal.keys) eval.Extend(key);

  add_count(guards.size());
  for (const Guard& guard : guards) {
    for (const std::string_view word :
         {std::string_view(guard.key), guard.field, std::string_view(guard.expected)})
      eval.Extend(word);
  }
  for (const std::string_view word : rehearsal.arguments) eval.Extend(word);
  for (size_t i = 0; i < commands.size(); ++i) {
    add_count(commands[i].size());
    for (const std::string_view word : commands[i]) eval.Extend(word);
  }

  ASSIGN_OR_RETURN(Reply reply, redis.Run(eval[0], /*writes=*/true));
  if (reply.is_nil) return Stale();
  return std::move(reply.items);
}

}  // namespace oncesink
