#pragma once

#include <string_view>

namespace oncesink::redis_sink {

// These go around kRehearsal, and make the script that applies one partition's share of a step to
// one slot of a cluster. See docs/ledger.md for the marker.
//
// Keys: the slot's marker, and then those of the commands.
// Arguments: the partition's series; the step, or 0 only to rehearse; how many steps the slot
// should have had; and a form. After the form "rehearsed" come the rehearsal's arguments. After
// "plain", each record has one command: its place, its number of words, and the words. Reply: nil
// if the marker is not as expected. Otherwise the slot's count of steps, or a list of that and the
// objections. Each is a record's place, a reason, and 1 if a part of it has taken effect.
inline constexpr std::string_view kBeforeSlotRehearsal = R"lua(#!lua
local series, step, expected = ARGV[1], ARGV[2], ARGV[3]
if step ~= '0' then
  local marker = redis.call('HGET', KEYS[1], series) or '0 0'
  local steps, last, packed = string.match(marker, '^(%d+) (%d+) ?(.*)')
  if last == step then
    -- WAIT covers only what this connection has written.
    redis.call('HSET', KEYS[1], series, marker)
    return packed == '' and tonumber(steps) or {tonumber(steps), cmsgpack.unpack(packed)}
  end
  if steps ~= expected or tonumber(last) > tonumber(step) then return false end
end

local at, scheduled, count = 4, {}, 0
local objections, is_objected = {}, {}
if ARGV[4] == 'plain' then
  while at < #ARGV do
    local last = at + 2 + ARGV[at + 2]
    scheduled[count + 1], scheduled[count + 2], scheduled[count + 3] = at + 3, last, ARGV[at + 1]
    count, at = count + 3, last
  end
else
  local function take()
    at = at + 1
    return ARGV[at]
  end
  local function schedule(first, last, owner)
    scheduled[count + 1], scheduled[count + 2], scheduled[count + 3] = first, last, owner
    count = count + 3
  end
  local function rehearse()
)lua";

inline constexpr std::string_view kAfterSlotRehearsal = R"lua(
  end
  for i, objection in ipairs(rehearse() or {}) do
    objections[i] = {objection[3], objection[2], 0}
    is_objected[objection[3]] = true
  end
end
if step == '0' then return {0, objections} end

local allowed
for i = 1, count, 3 do
  local name = ARGV[scheduled[i]]
  if name ~= allowed and not redis.acl_check_cmd(unpack(ARGV, scheduled[i], scheduled[i + 1])) then
    return redis.error_reply('NOPERM this user may not run ' .. name)
  end
  allowed = name
end

-- From here on nothing ends the script, so the marker moves first.
local steps = expected + 1
local marker = string.format('%d %s', steps, step)
redis.call('HSET', KEYS[1], series, marker)
for i = 1, count, 3 do
  local place = scheduled[i + 2]
  local reply = not is_objected[place] and redis.pcall(unpack(ARGV, scheduled[i], scheduled[i + 1]))
  if type(reply) == 'table' and reply.err then
    local reason = 'Redis key "' .. string.sub(ARGV[scheduled[i] + 1], 1, 200) .. '": ' .. reply.err
    local is_alone = scheduled[i - 1] ~= place and scheduled[i + 5] ~= place
    objections[#objections + 1] = {place, reason, is_alone and 0 or 1}
  end
end
if #objections == 0 then return steps end
redis.call('HSET', KEYS[1], series, marker .. ' ' .. cmsgpack.pack(objections))
return {steps, objections}
)lua";

}  // namespace oncesink::redis_sink
