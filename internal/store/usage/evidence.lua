
-- Who used each key, and on which days each origin reported. reads.go and services.go describe
-- what is stored.

local unnamed_id, unrecorded_id = string.rep('\000', 6), string.rep('\255', 6)
local readers_pattern = '^(%-?%d+) (%-?%d*) (%d+) (.*)$'
local readers_written = {} -- the hashes of readers that this call has written
local reads_to_merge = 12000 -- how many more this call has time for

-- join is table.concat in steps, for servers whose Lua has a small stack.
local function join(parts)
  local text = ''
  for i = 1, #parts, 1000 do text = text .. table.concat(parts, '', i, math.min(i + 999, #parts)) end
  return text
end

-- latest_reads keeps the latest read of each origin. renamed maps some IDs to others.
local function latest_reads(reads, renamed)
  local sub, byte = string.sub, string.byte
  local places, times, kept, n = {}, {}, {}, 0
  for at = 1, #reads - 11, 12 do
    local id = sub(reads, at, at + 5)
    id = renamed[id] or id
    local a, b, c, d, e, f = byte(reads, at + 6, at + 11)
    local time, place = ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f, places[id]
    if not place then
      n = n + 2
      places[id], kept[n - 1], kept[n], times[n / 2] = n, id, at, time
    elseif time > times[place / 2] then
      kept[place], times[place / 2] = at, time
    end
  end
  for place = 2, n, 2 do kept[place] = sub(reads, kept[place] + 6, kept[place] + 11) end
  reads_to_merge = reads_to_merge - #reads / 12
  return join(kept)
end

-- limit_for returns the size up to which merged reads may grow. Lua is slow to spell a number.
local function limit_for(reads)
  return #reads == 12 and '60' or tostring(2 * #reads + 36)
end

-- plan_origins admits each new origin for which the shard has room. Its function returns the
-- IDs of the others, each mapped to unrecorded_id.
local function plan_origins(origins, services, most_origins, most_envs)
  local count = number()
  local first_id, first_name, first_time = skip(count), skip(count), skip(count)
  if permanent_exists_as(origins, 'hash') then require_count(origins, 'size') end
  if permanent_exists_as(services, 'hash') then require_count(services, 'envs') end

  local size
  local function admit(id, name)
    local env = 'env:' .. string.match(name, '\255(.*)$')
    size = size or tonumber(call('HGET', origins, 'size') or 0)
    if size >= most_origins then return false end
    if env ~= 'env:' and not call('HGET', services, env) then
      if tonumber(call('HGET', services, 'envs') or 0) >= most_envs then return false end
      call('HSET', services, env, '1')
      call('HINCRBY', services, 'envs', 1)
    end
    size = size + 1
    call('HSET', origins, id, name, 'size', size)
    return true
  end

  return function()
    local refused, latest = {}, nil
    local known = count > 0 and call('HMGET', origins, unpack(ARGV, first_id, first_id + count - 1))
    for i = 0, count - 1 do
      if not known[i + 1] and not admit(ARGV[first_id + i], ARGV[first_name + i]) then
        refused[ARGV[first_id + i]] = unrecorded_id
        if not latest or tonumber(ARGV[first_time + i]) > tonumber(ARGV[first_time + latest]) then latest = i end
      end
    end
    if latest then
      local time, held = ARGV[first_time + latest], string.match(call('HGET', services, 'overflow') or '', '^%-?%d+')
      if not held or tonumber(time) > tonumber(held) then
        call('HSET', services, 'overflow', time .. ' ' .. ARGV[first_name + latest])
      end
    end
    return refused
  end
end

-- plan_reads plans the reads of some keys on one day. It must write before the keys' last uses move.
local function plan_reads(most_origins, most_envs)
  local readers, last_use = key(), key()
  local admit = plan_origins(key(), key(), most_origins, most_envs)
  local day, count = arg(), number()
  local first_name, first_reads = skip(count), skip(count)
  permanent_exists_as(readers, 'hash')
  if permanent_exists_as(last_use, 'zset') then call('ZSCORE', last_use, '') end -- fails now if the ACL bars it

  return function()
    local refused, day_number = admit(), tonumber(day)
    local some_refused = next(refused)
    local held, changes = call('HMGET', readers, unpack(ARGV, first_name, first_name + count - 1)), {}
    for i = 1, count do
      local name, reads = ARGV[first_name + i - 1], ARGV[first_reads + i - 1]
      if some_refused then reads = latest_reads(reads, refused) end
      local named_day, unnamed_day, limit, old
      if held[i] then named_day, unnamed_day, limit, old = string.match(held[i], readers_pattern) end
      -- The unnamed day needs saving only if it is about to be hidden behind a named one.
      if named_day ~= day and (not named_day or day_number > tonumber(named_day)) then
        local last = call('ZSCORE', last_use, name)
        if last and (not named_day or tonumber(last) > tonumber(named_day)) then unnamed_day = last end
        named_day = day
      end
      if old then reads = old .. reads end
      if not limit or #reads > tonumber(limit) and reads_to_merge > 0 then
        if old then reads = latest_reads(reads, refused) end
        limit = limit_for(reads)
      end
      changes[2 * i - 1], changes[2 * i] = name, named_day .. ' ' .. (unnamed_day or '') .. ' ' .. limit .. ' ' .. reads
    end
    call('HSET', readers, unpack(changes))
    readers_written[readers] = true
  end
end

-- plan_unnamed notes a day's unnamed uses in those keys whose named uses would hide them. The
-- keys are every second argument from first on.
local function plan_unnamed(readers, day, first, count)
  local existed = count > 0 and permanent_exists_as(readers, 'hash')
  if existed then require_permission('HMGET') end

  return function()
    if not (existed or readers_written[readers]) then return end
    local day_number = tonumber(day)
    for from = 0, count - 1, 500 do
      local names, changes = {}, {}
      for i = from, math.min(from + 500, count) - 1 do names[i - from + 1] = ARGV[first + 2 * i] end
      for i, held in ipairs(call('HMGET', readers, unpack(names))) do
        local named_day, unnamed_day, rest = string.match(held or '', '^(%-?%d+) (%-?%d*) ()')
        if named_day and unnamed_day ~= day and day_number <= tonumber(named_day) and
          (unnamed_day == '' or day_number > tonumber(unnamed_day)) then
          local n = #changes
          changes[n + 1], changes[n + 2] = names[i], named_day .. ' ' .. day .. ' ' .. string.sub(held, rest)
        end
      end
      if #changes > 0 then call('HSET', readers, unpack(changes)) end
    end
  end
end

-- with_day adds a day to a list of ranges. The range that has it comes first, where the next
-- report will probably look for it.
local function with_day(ranges, day)
  local from, to, others = day, day, {}
  for range, low, high in string.gmatch(ranges, '((%-?%d+):(%-?%d+),)') do
    low, high = tonumber(low), tonumber(high)
    if low <= day and day <= high then return ranges end
    if high == day - 1 then
      from = low
    elseif low == day + 1 then
      to = high
    else
      others[#others + 1] = range
    end
  end
  return from .. ':' .. to .. ',' .. join(others)
end

-- plan_reports plans the reports of some origins on one day.
local function plan_reports(most_origins, most_envs)
  local origins, services = key(), key()
  local admit = plan_origins(origins, services, most_origins, most_envs)
  local day, count = number(), number()
  local first = skip(4 * count)

  return function()
    local refused = admit()
    for i = first, first + 4 * count - 1, 4 do
      local id, name, earliest, latest = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
      if not refused[id] then
        local field = 'by:' .. name
        local held_earliest, held_latest, ranges = string.match(call('HGET', services, field) or '', '^(%-?%d+) (%-?%d+) (.*)$')
        if ranges and tonumber(held_earliest) < tonumber(earliest) then earliest = held_earliest end
        if ranges and tonumber(held_latest) > tonumber(latest) then latest = held_latest end
        call('HSET', services, field, earliest .. ' ' .. latest .. ' ' .. with_day(ranges or '', day))
      end
    end
  end
end

local function plan_evidence()
  local most_origins, most_envs, writes = number(), number(), {}
  for i = 1, number() do writes[i] = plan_reads(most_origins, most_envs) end
  for _ = 1, number() do writes[#writes + 1] = plan_reports(most_origins, most_envs) end
  if #writes > 0 then require_permission('HMGET', 'HSET') end

  return function()
    for _, write in ipairs(writes) do write() end
  end
end
