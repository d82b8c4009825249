-- Takes a series' missing buckets out of its set of buckets, and takes the series out of the
-- indexes if it has no bucket left.
--
-- KEYS are the three indexes, the set of series with only erases, the series' set of buckets,
-- and then the buckets. Each ARGV is the member that stands for the key at the same position.
for i = 6, #KEYS do
  if redis.call('EXISTS', KEYS[i]) == 0 then redis.call('ZREM', KEYS[5], ARGV[i]) end
end
if redis.call('EXISTS', KEYS[5]) == 0 then
  for i = 1, 4 do redis.call('ZREM', KEYS[i], ARGV[i]) end
end
return 0
