
-- Replaces a block and the list of each of some buckets, if they still hold what the caller read.
-- The reply is 'ok' and the places, from 0, of the buckets that have changed since.

local function plan_rewrite(shard)
  local bucket, second_list = key(), key()
  local member, time, expected, expiry, due, kept = arg(), arg(), arg(), arg(), arg(), arg() == '1'
  local blocks = number()
  local first_block = skip(2 * blocks)
  local size = number()
  local first_element = skip(size)

  local seen = view(bucket, second_list, time, 0, -1)
  if digest(seen) ~= expected or blocks > 0 and shard_format < 2 then return nil end
  local is_split, old_block, had_list = seen[1] == 'blocks', seen[2], #seen[5] > 0

  return function()
    if shard_format >= 2 then
      if call('ZREM', shard.unsealed, member) == 1 and not had_list and kept then note_damage(second_list) end
      if size > 0 then call('ZADD', shard.unsealed, due, member) end
      if shard.has_shared_bytes then call('HDEL', shard.shared_bytes, member) end
    end
    if is_split then
      call('DEL', second_list)
      call('ZREM', bucket, old_block)
    else
      call('DEL', bucket, second_list)
    end
    put_blocks(bucket, first_block, blocks, is_split)
    if size > 0 then
      local list = call('EXISTS', bucket) == 1 and second_list or bucket
      call('RPUSH', list, unpack(ARGV, first_element, first_element + size - 1))
      if expiry ~= '0' then call('EXPIREAT', list, expiry) end
    end
    if expiry ~= '0' then call('EXPIREAT', bucket, expiry) end
  end
end

local guard = plan_guard(key())
if refusal then return refusal end
plan_tallies(key(), key(), key(), key(), key()) -- a rewrite has none to store
local manifest = plan_manifest()
local shapes, shard = key(), {unsealed = key(), shared_bytes = key()}
local new_shapes = number()
local first_shape = skip(2 * new_shapes)
require_permission('SET', 'DEL', 'RPUSH', 'ZADD', 'ZREM', 'HSET', 'HDEL', 'EXPIREAT')
exists_as(shard.unsealed, 'zset')
shard.has_shared_bytes = exists_as(shard.shared_bytes, 'hash')
if new_shapes > 0 then permanent_exists_as(shapes, 'hash') end
local writes, reply = {}, {'ok'}
for i = 1, number() do
  local write = plan_rewrite(shard)
  if write then writes[#writes + 1] = write else reply[#reply + 1] = tostring(i - 1) end
end
if refusal then return refusal end

guard()
if #writes > 0 then
  put_shapes(shapes, first_shape, new_shapes)
  for _, write in ipairs(writes) do write() end
  manifest()
end
return reply
