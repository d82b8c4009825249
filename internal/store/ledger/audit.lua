-- KEYS are a ledger and permanent keys of its shard. The reply is a key that was
-- lost or has outlived its ledger, or ''. manifest.go explains it.
local ledger, forget, damaged = KEYS[1], ARGV[1] == '1', ''
local has_ledger = redis.call('HGET', ledger, 'settings')
for i = 2, #KEYS do
  local field, exists = 'key:' .. KEYS[i], redis.call('EXISTS', KEYS[i]) == 1
  local listed = redis.call('HGET', ledger, field)
  if exists and not has_ledger then
    damaged = KEYS[i]
  elseif exists and not listed then
    redis.call('HSET', ledger, field, '1')
  elseif listed and not exists then
    damaged = KEYS[i]
    if forget then redis.call('HDEL', ledger, field) end
  end
end
return damaged
