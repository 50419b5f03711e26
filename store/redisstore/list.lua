-- One page of the records that match a pattern: the next cursor, then the key,
-- format and value of each. KEYS[1] only leads a Cluster client to the node.
local page = redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', 500)
local found = {page[1]}
for _, key in ipairs(page[2]) do
  local record = redis.pcall('HMGET', key, 'format', 'value')
  if record[1] then
    table.insert(found, key)
    table.insert(found, record[1])
    table.insert(found, record[2] or '')
  end
end
return found
