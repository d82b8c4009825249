
-- A shard remembers the ID of each record that it has applied a part of. The hash of IDs has:
--
--   an ID's 12 bytes  the Kafka timestamp of the record that was applied. If the ID was applied
--                     again outside the window, there are several, with spaces between them.
--   reached:SOURCE    a time before which the source has no unapplied record.
--   delay             how far the latest IDs' timestamps were behind the clock.
--   touched           when a consumer that has a window last wrote here.
--
-- The queue is a sorted set with a member for each call that brought IDs: the flush's token of
-- 16 bytes, and the IDs. Its score is their latest timestamp. All of this goes back in time with
-- the counts, so a replay finds the IDs that it needs.

local most_stamps = 16 -- of one ID

local function is_within(stamps, stamp, window)
  for other in string.gmatch(stamps, '%S+') do
    if math.abs(tonumber(other) - tonumber(stamp)) <= window then return true end
  end
  return false
end

local function with_stamp(stamps, stamp)
  local all = {stamp}
  for other in string.gmatch(stamps, '%S+') do all[#all + 1] = other end
  table.sort(all, function(a, b) return tonumber(a) > tonumber(b) end)
  return table.concat(all, ' ', 1, math.min(#all, most_stamps))
end

-- forget_ids forgets about most of the IDs that were applied up to a time. It reports whether
-- there may be more.
local function forget_ids(ids, queue, horizon, most)
  while most > 0 do
    local oldest = call('ZRANGE', queue, 0, 0, 'WITHSCORES')
    local member = oldest[1]
    if not member or oldest[2] + 0 > horizon then return false end
    for from = 17, #member, 12 * 500 do
      local names, gone, n = {}, {}, 0
      for at = from, math.min(from + 12 * 500 - 1, #member), 12 do
        n = n + 1
        names[n] = string.sub(member, at, at + 11)
      end
      n = 0
      for i, stamps in ipairs(call('HMGET', ids, unpack(names))) do
        -- An ID with a later timestamp is also in a later member.
        if stamps and (tonumber(stamps) or tonumber(string.match(stamps, '^%S+')) or 0) <= horizon then
          n = n + 1
          gone[n] = names[i]
        end
      end
      if n > 0 then call('HDEL', ids, unpack(gone)) end
    end
    call('ZREMRANGEBYRANK', queue, 0, 0)
    most = most - #member / 12 - 8
  end
  return true
end

-- judge_ids returns a verdict for each record, and the fields to store for the new ones.
local function judge_ids(ids, count, first_id, first_stamp, window)
  local verdicts, changes, n, applied = {}, {}, 0, {}
  for from = 0, count - 1, 500 do
    local size = math.min(500, count - from)
    local held = call('HMGET', ids, unpack(ARGV, first_id + from, first_id + from + size - 1))
    for i = from, from + size - 1 do
      local id, stamp = ARGV[first_id + i], ARGV[first_stamp + i]
      local stamps = applied[id] or held[i - from + 1]
      if stamps and not string.find(stamps, '^[%d ]+$') then
        refuse('foreign', ids, 'a field is not a list of timestamps')
      elseif stamps and is_within(stamps, stamp, window) then
        verdicts[i + 1] = 'd'
      else
        if stamps then stamp = with_stamp(stamps, stamp) end
        verdicts[i + 1], applied[id], changes[n + 1], changes[n + 2], n = 'n', stamp, id, stamp, n + 2
      end
    end
  end
  return not refusal and join(verdicts), changes
end

-- plan_ids refuses the call with the right verdicts, unless the counts were added up by those.
local function plan_ids()
  if arg() == '' then return function() end end
  local ids, queue = key(), key()
  local window, margin, now, token = number(), number(), arg(), arg()
  local guess, latest = arg(), arg()
  local count = #guess
  local first_id, first_stamp = skip(count), skip(count)
  local sources = number()
  local first_source = skip(sources)
  local reached = number()
  local first_reached = skip(2 * reached)

  local has_queue = exists_as(queue, 'zset')
  if count == 0 and not has_queue then return function() end end
  permanent_exists_as(ids, 'hash')
  require_permission('HMGET', 'HSET', 'HDEL', 'ZADD', 'ZRANGE', 'ZREMRANGEBYRANK')
  if refusal then return end
  local verdicts, changes = judge_ids(ids, count, first_id, first_stamp, window)
  if verdicts ~= guess then refuse('verdicts', verdicts) end

  return function()
    call('HSET', ids, 'touched', now)
    for i = first_reached, first_reached + 2 * reached - 1, 2 do call('HSET', ids, ARGV[i], ARGV[i + 1]) end
    if #changes > 0 then
      local names = {token}
      for i = 1, #changes, 2 do names[(i + 3) / 2] = changes[i] end
      for i = 1, #changes, 1000 do call('HSET', ids, unpack(changes, i, math.min(i + 999, #changes))) end
      call('ZADD', queue, latest, join(names))
      call('HSET', ids, 'delay', string.format('%.0f', math.max(tonumber(now) - tonumber(latest), 0)))
    end

    -- Producers whose timestamps are old get a whole window too, by the clock.
    local horizon = tonumber(now) - (tonumber(call('HGET', ids, 'delay') or 0) or 0)
    for from = first_source, first_source + sources - 1, 500 do
      for _, time in ipairs(call('HMGET', ids, unpack(ARGV, from, math.min(from + 500, first_source + sources) - 1))) do
        horizon = math.min(horizon, tonumber(time or 0) or 0)
      end
    end
    if sources > 0 then forget_ids(ids, queue, horizon - window - margin, count + 2000) end
  end
end
