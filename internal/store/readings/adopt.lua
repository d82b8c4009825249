-- Puts those of some buckets that are lists into the index of unsealed ones, and moves the
-- index's mark on. It does nothing if the mark has moved, or if Redis has gone back.
--
-- KEYS are the index and then the buckets. ARGV are the mark, the next mark or '' if there is
-- none, and then each bucket's due time and member.
if redis.call('ZREM', KEYS[1], ARGV[1]) == 0 then return 0 end
if ARGV[2] ~= '' then redis.call('ZADD', KEYS[1], 0, ARGV[2]) end
for i = 2, #KEYS do
  if redis.call('TYPE', KEYS[i]).ok == 'list' then redis.call('ZADD', KEYS[1], 'NX', ARGV[2 * i - 1], ARGV[2 * i]) end
end
return 0
