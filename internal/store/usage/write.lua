
local function plan_day(categories, streamed, token)
  local counts, last_use, days = key(), key(), key()
  local category, day, expiry, first_streamed = arg(), arg(), arg(), arg()
  local low_field, low, high_field, high, token_field = arg(), arg(), arg(), arg(), arg()
  local uses = number()
  local first = skip(2 * uses)

  local has_counts, has_days = exists_as(counts, 'zset'), permanent_exists_as(days, 'hash')
  permanent_exists_as(last_use, 'zset')
  if has_days then
    require_count(days, low_field)
    require_count(days, high_field)
  end
  if clustered and has_counts and not (has_days and call('HGET', days, token_field)) then note_damage(counts) end

  return function()
    -- A key's last day can only move with its first use of a day, which shows
    -- as a score that equals the increment. Redis gives the score as text, and
    -- some other servers as a number.
    local moved, n = {}, 0
    local function move_last_uses()
      if n > 0 then call('ZADD', last_use, 'GT', unpack(moved, 1, n)) end
      n = 0
    end
    local kept = expiry ~= 'past'
    for i = first, first + 2 * uses - 1, 2 do
      local count, name = ARGV[i], ARGV[i + 1]
      local score = count
      if kept and count ~= '0' then score = call('ZINCRBY', counts, count, name) end
      if score == count or ((#count > 15 or type(score) ~= 'string') and tonumber(score) == tonumber(count)) then
        moved[n + 1], moved[n + 2], n = day, name, n + 2
        if n >= 1000 then move_last_uses() end
      end
    end
    move_last_uses()

    if expiry == 'never' then
      call('PERSIST', counts)
    elseif not kept then
      call('DEL', counts) -- left from a longer retention, and now incomplete
    elseif expiry ~= 'unchanged' then
      call('EXPIREAT', counts, expiry)
    end
    call('HINCRBY', days, low_field, low)
    if high ~= '0' then call('HINCRBY', days, high_field, high) end
    call('HSET', days, token_field, token)
    if call('SADD', categories, category) == 1 and has_days then note_damage(days) end
    if first_streamed ~= '' then call('ZADD', streamed, 'LT', first_streamed, category) end
  end
end

local function plan_gauge(categories)
  local gauges, times = key(), key()
  local category, name, value, time, rank = arg(), arg(), arg(), arg(), arg()
  permanent_exists_as(gauges, 'zset')
  local held = permanent_exists_as(times, 'hash') and call('HGET', times, name)

  return function()
    local held_time, held_rank = string.match(held or '', '^(-?%d+) (%d+)$')
    if held_time then
      local later = tonumber(time) - tonumber(held_time)
      if later < 0 or (later == 0 and tonumber(rank) < tonumber(held_rank)) then return end
    end
    call('ZADD', gauges, value, name)
    call('HSET', times, name, time .. ' ' .. rank)
    call('SADD', categories, category)
  end
end

local function plan_usage()
  local categories, streamed, token = key(), key(), arg()
  local writes = {}
  for i = 1, number() do writes[i] = plan_day(categories, streamed, token) end
  for _ = 1, number() do writes[#writes + 1] = plan_gauge(categories) end
  if #writes > 0 then
    require_permission('ZINCRBY', 'ZADD', 'SADD', 'HSET', 'EXPIREAT', 'PERSIST', 'DEL')
  end
  if #writes > 0 or clustered then
    permanent_exists_as(categories, 'set')
    permanent_exists_as(streamed, 'zset')
  end

  return function()
    for _, write in ipairs(writes) do write() end
  end
end
