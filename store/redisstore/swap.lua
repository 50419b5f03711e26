-- Compare and swap one record, and tell the time. It holds no policy.
--
-- A record is a hash: format, stamp (random, new with each write) and value.
-- A writer that loses a race is given the next turn, for a short while, so that
-- a faster or nearer one cannot starve it. Turns only spare wasted work: it is
-- the stamp that keeps updates atomic.
local key = KEYS[1]
local op, seen, me = ARGV[1], ARGV[2], ARGV[3]
local turn_length = 100000 -- microseconds, like every time here

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local record = redis.pcall('HMGET', key, 'format', 'stamp', 'turn', 'turn_at')
local damaged = record.err ~= nil
if damaged and not string.find(record.err, 'WRONGTYPE') then
  return record
end
if (tonumber(record[1]) or 1) > 1 then
  return {'newer', now}
end
local stamp, turn = record[2] or '', record[3]

if op == 'read' then
  if turn == me then
    redis.call('HDEL', key, 'turn')
  end
elseif turn and turn ~= me and math.abs(now - (tonumber(record[4]) or 0)) < turn_length then
  return {'busy', now}
elseif op == 'swap' and stamp == seen and tonumber(ARGV[4]) <= now then
  local value, keep_ms = ARGV[5], ARGV[6]
  if turn or damaged or value == '' then
    redis.call('DEL', key)
  end
  if value ~= '' then
    redis.call('HSET', key, 'format', '1', 'stamp', me, 'value', value)
    redis.call('PEXPIRE', key, keep_ms)
  end
  return {'stored', now}
elseif stamp ~= '' then
  redis.call('HSET', key, 'turn', me, 'turn_at', string.format('%.0f', now))
end

if stamp == seen then
  return {'same', now}
end
return {'changed', now, stamp, stamp ~= '' and redis.call('HGET', key, 'value') or ''}
