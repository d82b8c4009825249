-- KEYS are the app's #settings, or else a shard's ledger and its #unsealed. ARGV
-- are the new settings, and then those that they may replace.
-- The reply is the settings that are stored afterwards. upgrade.go explains it.
local place, unsealed, target = KEYS[1], KEYS[2], ARGV[1]
local stored
if unsealed then
  stored = redis.call('HGET', place, 'settings')
else
  stored = redis.call('GET', place)
end

local lower = not stored
for i = 2, #ARGV do lower = lower or stored == ARGV[i] end
if not lower then return stored end

if unsealed then
  -- This comes first, so that a shard is not raised if it fails.
  redis.call('ZADD', unsealed, 0, '')
  redis.call('HSET', place, 'settings', target)
else
  redis.call('SET', place, target)
end
return target
