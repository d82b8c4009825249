-- KEYS are the three indexes, the series with only erases, a series' set of
-- buckets, then buckets. Each ARGV is the member that stands for the key of the same position.
for i = 6, #KEYS do
  if redis.call('EXISTS', KEYS[i]) == 0 then redis.call('ZREM', KEYS[5], ARGV[i]) end
end
if redis.call('EXISTS', KEYS[5]) == 0 then
  for i = 1, 4 do redis.call('ZREM', KEYS[i], ARGV[i]) end
end
return 0
