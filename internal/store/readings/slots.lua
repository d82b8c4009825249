-- Puts new in a slot that holds old, and returns 1 if the slot then holds new. KEYS are a
-- bucket and its shard's shapes.
local index, old, new, shape_id, shape = unpack(ARGV)
local held = redis.call('LINDEX', KEYS[1], index)
if held == new then return 1 end
if held ~= old then return 0 end
if shape ~= '' then redis.call('HSET', KEYS[2], shape_id, shape) end
redis.call('LSET', KEYS[1], index, new)
return 1
