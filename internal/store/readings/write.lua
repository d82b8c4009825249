
-- index_series reports whether the series is new to the indexes.
local function index_series(indexes, series)
  local one = string.find(series, '\0', 1, true)
  local two = string.find(series, '\0', one + 1, true)
  local site, meter, address = string.sub(series, 1, one - 1), string.sub(series, one + 1, two - 1), string.sub(series, two + 1)
  call('ZADD', indexes[2], '0', meter .. '\0' .. site .. '\0' .. address)
  call('ZADD', indexes[3], '0', address .. '\0' .. site .. '\0' .. meter)
  return call('ZADD', indexes[1], '0', series) == 1
end

-- pin_index keeps an index that is emptied from looking like a lost one. No
-- search reaches this member.
local function pin_index(index)
  call('ZADD', index, '0', '\255')
end

-- reply is the script's reply if it writes. After 'ok' come the places, from 0, of the buckets
-- that the caller should seal, because they are finished or their lists have grown large.
local reply = {'ok'}
local AT_ONCE = '1' -- the due time of those buckets

-- refuse_bucket refuses the call because a bucket is not as the caller thought, or must be
-- unsealed first. The reply is 'again' and the places of all such buckets.
local function refuse_bucket(place)
  refuse('again')
  if refusal[1] == 'again' then refusal[#refusal + 1] = tostring(place) end
end

local function set_expiry(name, expiry, existed)
  if expiry ~= '0' then
    call('EXPIREAT', name, expiry)
  elseif existed then
    call('PERSIST', name)
  end
end

-- plan_list plans the writes to a bucket's list. kept says that the bucket cannot have expired.
local function plan_list(shard, place, list, exists, member, expiry, kept)
  local due, sent_bytes = arg(), number()
  local runs = {}
  for i = 1, number() do
    local index, count = number(), number()
    runs[i] = {index = index, count = count, first = skip(count)}
  end
  if exists and call('LLEN', list) ~= shard.size then
    refuse('foreign', list, 'a list that does not have ' .. shard.size .. ' elements')
  end
  if shard.has_shared_bytes then require_count(shard.shared_bytes, member) end

  return function()
    shared_bytes = sent_bytes
    if exists then
      for _, run in ipairs(runs) do merge_run(list, shard.size, run.index, run.count, run.first, shard.keep, member) end
    else
      create_list(list, shard.size, runs)
    end
    set_expiry(list, expiry, exists)
    if shard_format < 2 then return end
    if shared_bytes > 0 and call('HINCRBY', shard.shared_bytes, member, shared_bytes) >= shard.seal_bytes then due = AT_ONCE end
    if due == AT_ONCE then reply[#reply + 1] = tostring(place) end
    -- Until a bucket's time has passed, a write does not change when it is due.
    if due == AT_ONCE or not exists or due == shard.quiet_from then
      if call('ZADD', shard.unsealed, due, member) == 0 and not exists and kept then note_damage(list) end
    end
  end
end

local function plan_bucket(shard, place)
  local bucket, buckets = key(), key()
  local second_list = shard.keep == keep_all and key()
  local series, bucket_number, expiry, has_reading = arg(), arg(), arg(), arg() == '1'
  local kept = tonumber(bucket_number) >= shard.kept_from
  local blocks = number()
  local first_block = skip(2 * blocks)

  local kind = call('TYPE', bucket).ok
  local exists, sealed = kind ~= 'none', shard_format >= 2 and (kind == 'string' or kind == 'zset')
  if exists and not sealed and kind ~= 'list' then refuse('foreign', bucket, 'a ' .. kind .. ' where a list belongs') end
  local write
  if blocks > 0 then
    -- The blocks are all that the bucket is to hold. So it must be new, or hold only their base.
    local base = arg()
    local is_expected = not exists
    if base ~= '' then
      is_expected = kind == 'string' and call('GET', bucket) == base and not exists_as(second_list, 'list')
    end
    if not is_expected or shard_format < 2 then refuse_bucket(place) end
    write = function()
      if exists and blocks > 1 then call('DEL', bucket) end
      put_blocks(bucket, first_block, blocks)
      set_expiry(bucket, expiry)
    end
  else
    local list, list_exists = bucket, kind == 'list'
    if sealed and second_list then
      list, list_exists = second_list, exists_as(second_list, 'list')
    elseif sealed then
      refuse_bucket(place)
    end
    write = plan_list(shard, place, list, list_exists, series .. ':' .. bucket_number, expiry, kept)
  end
  -- Only a cluster can keep a bucket and lose what lists it.
  local trusted = exists and not clustered
  local has_buckets = trusted or exists_as(buckets, 'zset')

  return function()
    write()
    if sealed then set_expiry(bucket, expiry, true) end
    if not trusted then
      local was_listed = call('ZADD', buckets, bucket_number, bucket_number) == 0
      if was_listed and not exists and not clearing and kept then note_damage(bucket) end
      if not has_buckets or clustered and not call('ZSCORE', shard.indexes[1], series) then
        if not index_series(shard.indexes, series) then
          if not shard.new_series[series] then note_damage(buckets) end
        elseif not has_reading then
          call('ZADD', shard.erased_only, '0', series)
          shard.has_erased_only = true
        end
        shard.new_series[series] = true
      end
    end
    if has_reading then
      if shard.has_erased_only then call('ZREM', shard.erased_only, series) end
      if not shard.oldest or tonumber(bucket_number) < tonumber(shard.oldest) then shard.oldest = bucket_number end
    end
  end
end

local function plan_readings()
  local indexes, shapes, oldest = {key(), key(), key()}, key(), key()
  local shard = {indexes = indexes, new_series = {}}
  shard.erased_only, shard.unsealed, shard.shared_bytes = key(), key(), key()
  local new_shapes = number()
  local first_shape = skip(2 * new_shapes)
  shard.kept_from, shard.size = number(), number()
  shard.keep = arg() == '1' and keep_all or keep_latest
  shard.seal_bytes, shard.quiet_from = number(), arg()
  local count, writes = number(), {}
  if count > 0 then
    require_permission('LRANGE', 'LSET', 'LTRIM', 'RPUSH', 'ZADD', 'ZREM', 'HSET', 'EXPIREAT', 'PERSIST', 'DEL', 'SET')
    exists_as(oldest, 'zset')
    exists_as(shard.unsealed, 'zset')
    shard.has_erased_only = exists_as(shard.erased_only, 'zset')
    shard.has_shared_bytes = exists_as(shard.shared_bytes, 'hash')
  end
  for i = 1, count do writes[i] = plan_bucket(shard, i - 1) end
  local write_marks = plan_displaced(count > 0 and shard.keep == keep_latest)
  if count > 0 or clustered then
    for _, index in ipairs(indexes) do permanent_exists_as(index, 'zset', pin_index) end
    permanent_exists_as(shapes, 'hash')
  end

  return function()
    put_shapes(shapes, first_shape, new_shapes)
    for _, write in ipairs(writes) do write() end
    write_marks()
    if shard.oldest then call('ZADD', oldest, 'LT', shard.oldest, 'bucket') end
  end
end
