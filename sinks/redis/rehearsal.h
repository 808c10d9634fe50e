#pragma once

#include <string_view>

namespace oncesink::redis_sink {

// The sink's part of a RedisStep script. It plays every record's commands on a model of the keys,
// and writes nothing. So a record that would fail is known before any command of it, or of its
// neighbours, has run.
//
// Arguments: the number of records; for each, its place and its number of commands; for each
// command, its number of words and the words. Each objection is a record's ordinal, a reason,
// and its place.
inline constexpr std::string_view kRehearsal = R"lua(
-- Lua's numbers are doubles, so a 64-bit integer is a pair: billions, and the rest from 0 up.
local function integer(text)
  local sign, digits = string.match(text, '^(%-?)([1-9]%d*)$')
  if text == '0' then return 0, 0 end
  if not digits or #digits > 19 then return nil end
  local high, low = tonumber(string.sub(digits, 1, -10)) or 0, tonumber(string.sub(digits, -9))
  if sign == '' then return high, low end
  if low == 0 then return -high, 0 end
  return -high - 1, 1e9 - low
end

local function fits(high, low)
  return (high < 9223372036 or (high == 9223372036 and low <= 854775807))
     and (high > -9223372037 or (high == -9223372037 and low >= 145224192))
end

local function spelled(high, low)
  if high == 0 then return string.format('%.0f', low) end
  if high > 0 then return string.format('%.0f%09.0f', high, low) end
  return '-' .. (low == 0 and spelled(-high, 0) or spelled(-high - 1, 1e9 - low))
end

local function sum(stored, amount)
  local high, low = integer(stored or '0')
  if not high or not fits(high, low) then return nil, 'its value is not an integer' end
  local more_high, more_low = integer(amount)
  high, low = high + more_high, low + more_low
  if low >= 1e9 then high, low = high + 1, low - 1e9 end
  if not fits(high, low) then return nil, 'adding ' .. amount .. ' would overflow' end
  return spelled(high, low)
end

-- Redis counts with long doubles. This is only to learn whether it would refuse.
local function float_sum(stored, amount)
  local number = not string.find(stored or '', '[%s%z]') and #(stored or '') < 5120 and tonumber(stored or '0')
  if not number or number ~= number then return nil, 'its value is not a number' end
  if math.abs(number + amount) == math.huge then return nil, 'adding ' .. amount .. ' would overflow' end
  return string.format('%.17g', number + amount)
end

-- Compares decimals digit by digit. Returns nil if `a` is not one.
local function is_higher(a, b)
  local pattern = '^(%-?)0*(%d*)%.?(%d-)0*$'
  if #a > 100 or not string.find(a, '^%-?%d+%.?%d*$') then return nil end
  local a_sign, a_whole, a_part = string.match(a, pattern)
  local b_sign, b_whole, b_part = string.match(b, pattern)
  if a_sign ~= b_sign then return a_sign == '' and a_whole .. a_part .. b_whole .. b_part ~= '' end
  if a_whole == b_whole and a_part == b_part then return false end
  local larger = #a_whole > #b_whole or (#a_whole == #b_whole and a_whole .. a_part > b_whole .. b_part)
  return larger == (a_sign == '')
end

-- The model of a key: its type, whether the server's copy still shows through, and what is known of
-- its contents. A string's value is under the index true, and false stands for absent.
local models, undo = {}, {}
local function put(where, index, value)
  undo[#undo + 1] = {where, index, where[index]}
  where[index] = value
end

local function model_of(key)
  if not models[key] then
    local kind = redis.call('TYPE', key).ok
    models[key] = {kind = kind, stored = kind ~= 'none', known = {}}
  end
  return models[key]
end

local function content(key, model, field)
  local value = model.known[field]
  if value ~= nil or not model.stored then return value or nil end
  if field ~= true then return redis.call('HGET', key, field) or nil end
  -- A long string is no number, and is not worth copying.
  return redis.call('GETRANGE', key, 0, 5119)
end

-- Redis deletes a hash with its last field.
local function is_emptied(key, model)
  local left = model.stored and redis.call('HLEN', key) or 0
  for field, value in pairs(model.known) do
    if value then return false end
    if model.stored and redis.call('HGET', key, field) then left = left - 1 end
  end
  return left == 0
end

local kinds = {HSET = 'hash', HDEL = 'hash', HINCRBY = 'hash', IFNEWER = 'hash', INCRBY = 'string',
               XADD = 'stream', RPUSH = 'list', SADD = 'set', SREM = 'set', ZADD = 'zset',
               ZREM = 'zset', ZINCRBY = 'zset', INCRBYFLOAT = 'string', HINCRBYFLOAT = 'hash',
               ['JSON.SET'] = 'ReJSON-RL'}
local sums = {INCRBY = sum, HINCRBY = sum, INCRBYFLOAT = float_sum, HINCRBYFLOAT = float_sum}

-- Returns an objection, or else how many of the next commands to skip.
local function play(first, last)
  local name, key = ARGV[first], ARGV[first + 1]
  if name == 'SET' or name == 'UNLINK' then
    local value = name == 'SET' and ARGV[first + 2]
    put(models, key, {kind = value and 'string' or 'none', known = {[true] = value}})
  end
  if not kinds[name] then return 0 end

  local model = model_of(key)
  if model.kind == 'hash' and kinds[name] ~= 'hash' and is_emptied(key, model) then
    model = {kind = 'none', known = {}}
    put(models, key, model)
  end
  if model.kind ~= 'none' and model.kind ~= kinds[name] then
    return 'wrong type: it holds a ' .. model.kind .. ', not a ' .. kinds[name]
  end
  if name == 'IFNEWER' then
    local stored = content(key, model, ARGV[first + 2])
    local stale = stored ~= nil and is_higher(stored, ARGV[first + 3])
    if stale == nil then return 'its version is not a number' end
    return stale and tonumber(ARGV[last]) or 0
  elseif sums[name] then
    local field = kinds[name] == 'string' or ARGV[first + 2]
    local total, objection = sums[name](content(key, model, field), ARGV[last])
    if objection then return objection end
    put(model.known, field, total)
  elseif name == 'HSET' then
    for i = first + 2, last, 2 do put(model.known, ARGV[i], ARGV[i + 1]) end
  elseif name == 'HDEL' then
    for i = first + 2, last do put(model.known, ARGV[i], false) end
    return 0
  elseif name == 'SREM' or name == 'ZREM' then
    return 0
  end
  if model.kind == 'none' then put(model, 'kind', kinds[name]) end
  return 0
end

local objections = {}
for ordinal = 0, tonumber(take()) - 1 do
  local place, skip, objection = take(), 0, nil
  undo = {}
  for _ = 1, tonumber(take()) do
    local size = tonumber(take())
    local first, last = at + 1, at + size
    at = last
    if skip > 0 then
      skip = skip - 1
    elseif not objection then
      local result = play(first, last)
      if type(result) == 'string' then
        objection = 'Redis key "' .. string.sub(ARGV[first + 1], 1, 200) .. '": ' .. result
      elseif ARGV[first] == 'IFNEWER' then
        skip = result
      else
        schedule(first, last, place)
      end
    end
  end
  if objection then
    for i = #undo, 1, -1 do undo[i][1][undo[i][2]] = undo[i][3] end
    objections[#objections + 1] = {ordinal, objection, place}
  end
end
if #objections > 0 then return objections end
)lua";

}  // namespace oncesink::redis_sink
