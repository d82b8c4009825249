
-- plan_counts plans one day's counts and total, of a category or of its part in one env. Its
-- function also moves the keys' last uses to day, if it is given last_use.
local function plan_counts(token)
  local counts, days = key(), key()
  local expiry, low_field, low, high_field, high, token_field = arg(), arg(), arg(), arg(), arg(), arg()
  local uses = number()
  local first = skip(2 * uses)

  local has_counts, has_days = exists_as(counts, 'zset'), permanent_exists_as(days, 'hash')
  if has_days then
    require_count(days, low_field)
    require_count(days, high_field)
  end
  if clustered and has_counts and not (has_days and call('HGET', days, token_field)) then note_damage(counts) end

  local function write(last_use, day)
    -- A key's last day can only move with its first use of a day, which shows
    -- as a score that equals the increment. Redis gives the score as text, and
    -- some other servers as a number, or with an exponent.
    local moved, n = {}, 0
    local function move_last_uses()
      if n > 0 and last_use then call('ZADD', last_use, 'GT', unpack(moved, 1, n)) end
      n = 0
    end
    local kept = expiry ~= 'past'
    for i = first, first + 2 * uses - 1, 2 do
      local count, name = ARGV[i], ARGV[i + 1]
      local score = count
      if kept and count ~= '0' then score = call('ZINCRBY', counts, count, name) end
      if score == count or ((#count > 6 or type(score) ~= 'string') and score + 0 == count + 0) then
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
  end
  return write, first, uses, has_days and days
end

local function plan_day(categories, streamed, token)
  local last_use, readers = key(), key()
  local category, day, first_streamed, named = arg(), arg(), arg(), number()
  permanent_exists_as(last_use, 'zset')
  local write_counts, first, uses, existing_days = plan_counts(token)
  local write_unnamed = plan_unnamed(readers, day, first + 2 * named + 1, uses - named)
  local envs = {}
  for i = 1, number() do
    local services, field = key(), arg()
    permanent_exists_as(services, 'hash')
    envs[i] = {services = services, field = field, write = (plan_counts(token))}
  end

  return function()
    write_unnamed()
    write_counts(last_use, day)
    for _, env in ipairs(envs) do
      if call('HGET', env.services, env.field) then env.write() end
    end
    if call('SADD', categories, category) == 1 and existing_days then note_damage(existing_days) end
    if first_streamed ~= '' then call('ZADD', streamed, 'LT', first_streamed, category) end
  end
end

local function plan_gauge(categories)
  local gauges, times = key(), key()
  local category, name, value, time, rank = arg(), arg(), arg(), arg(), arg()
  permanent_exists_as(gauges, 'zset')
  permanent_exists_as(times, 'hash')

  return function()
    local held_time, held_rank = string.match(call('HGET', times, name) or '', '^(-?%d+) (%d+)$')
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
  local write_evidence = plan_evidence()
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
    write_evidence()
    for _, write in ipairs(writes) do write() end
  end
end
