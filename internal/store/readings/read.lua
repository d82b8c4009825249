
-- Returns a view of each of some buckets. A bucket has two KEYS and three ARGV. The reply ends
-- early once it is large, so that Redis is not held for long.
local views, bytes = {}, 0
for i = 1, #ARGV / 3 do
  views[i] = view(KEYS[2 * i - 1], KEYS[2 * i], ARGV[3 * i - 2], ARGV[3 * i - 1], ARGV[3 * i])
  local block, elements = views[i][2], views[i][5]
  bytes = bytes + #block
  for j = 1, #elements do bytes = bytes + #elements[j] end
  if bytes >= 128 * 1024 then break end
end
return views
