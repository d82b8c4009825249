
-- Deletes some buckets of one series with everything that names them, and the series itself if
-- it has no bucket left. This is one step, since a listed key that is missing counts as lost.
--
-- KEYS are the three indexes, the set of series with only erases, the series' set of buckets,
-- the unsealed buckets, their shared bytes, the displaced slots, and then each bucket's two keys.
-- ARGV are the series' members of the first four, and then for each bucket its number, its
-- member, the start of its marks, and the digest that it must still have, or ''.
-- The reply is the numbers of the buckets that had another digest.
local changed = {}
for i = 0, (#KEYS - 8) / 2 - 1 do
  local bucket, second_list = KEYS[9 + 2 * i], KEYS[10 + 2 * i]
  local number, member, marks, expected = unpack(ARGV, 5 + 4 * i, 8 + 4 * i)
  if expected ~= '' and digest(view(bucket, second_list, 0, 0, -1)) ~= expected then
    changed[#changed + 1] = number
  else
    redis.call('DEL', bucket, second_list)
    redis.call('ZREM', KEYS[6], member)
    redis.call('HDEL', KEYS[7], member)
    for _, mark in ipairs(redis.call('ZRANGE', KEYS[8], '[' .. marks, '(' .. marks .. 't', 'BYLEX')) do
      redis.call('ZREM', KEYS[8], mark)
    end
    redis.call('ZREM', KEYS[5], number)
  end
end
if redis.call('EXISTS', KEYS[5]) == 0 then
  for i = 1, 4 do redis.call('ZREM', KEYS[i], ARGV[i]) end
end
return changed
