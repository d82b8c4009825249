
-- Returns a view of each of some buckets. A bucket has two KEYS and three ARGV.
local views = {}
for i = 1, #ARGV / 3 do
  views[i] = view(KEYS[2 * i - 1], KEYS[2 * i], ARGV[3 * i - 2], ARGV[3 * i - 1], ARGV[3 * i])
end
return views
