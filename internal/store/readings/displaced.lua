
-- displaced.go describes the marks that this part of the script keeps.

local BUCKET_BIAS = 2e12 -- displaced.go knows it too
local lost_slots = {} -- the indexes of slots, by a mark's source and its bucket's member

local function note_displaced(member, from_stream, index)
  local id = (from_stream and 's' or 'b') .. member
  local indexes = lost_slots[id] or {}
  indexes[#indexes + 1], lost_slots[id] = index, indexes
end

-- write_mark sets some bits of a mark, which it creates if need be.
local function write_mark(marks, id, indexes)
  local source, series, bucket_number = string.match(id, '^(.)(.*):(%-?%d+)$')
  local name = series .. '\0' .. string.format('%.0f', BUCKET_BIAS + tonumber(bucket_number)) .. source
  local old = call('ZRANGE', marks, '[' .. name .. ':', '(' .. name .. ';', 'BYLEX', 'LIMIT', 0, 1)[1]
  local bytes = old and {string.byte(old, #name + 2, -1)} or {}
  for _, index in ipairs(indexes) do
    local at, bit = math.floor(index / 8) + 1, 2 ^ (index % 8)
    for i = #bytes + 1, at do bytes[i] = 0 end
    if math.floor(bytes[at] / bit) % 2 == 0 then bytes[at] = bytes[at] + bit end
  end
  local new = name .. ':' .. string.char(unpack(bytes))
  if new == old then return end
  call('ZADD', marks, '0', new)
  if old then call('ZREM', marks, old) end
end

-- plan_displaced reads what was displaced within the batch. Its write comes after those of the
-- lists, which add what was displaced in Redis.
local function plan_displaced(may_displace)
  local tallies, marks = KEYS[2], key()
  for _ = 1, number() do
    local member, from_stream = arg(), arg() == '1'
    for _ = 1, number() do note_displaced(member, from_stream, number()) end
  end
  if may_displace then
    require_permission('ZRANGE')
    exists_as(marks, 'zset')
    if exists_as(tallies, 'hash') then require_count(tallies, 'displaced-marked') end
  end

  return function()
    if not next(lost_slots) then return end
    for id, indexes in pairs(lost_slots) do write_mark(marks, id, indexes) end
    call('HINCRBY', tallies, 'displaced-marked', displaced)
  end
end
