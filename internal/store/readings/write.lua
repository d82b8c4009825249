
-- describe reads an element's head, as package format wrote it.
local function describe(element)
  local head, a, b, c, d = string.byte(element, 1, 5)
  local offset = 0
  if d and head % 128 >= 64 then offset = ((a * 256 + b) * 256 + c) * 256 + d end
  return head >= 128, offset, head % 64 == 32
end

-- beats decides a slot that is not empty, like Element.Beats.
local function beats(new, old)
  local new_stream, new_offset, new_erased = describe(new)
  local old_stream, old_offset, old_erased = describe(old)
  if new_offset ~= old_offset and not new_erased and not old_erased then
    displaced = displaced + 1
  end
  if new_stream ~= old_stream then return new_stream end
  return new_offset >= old_offset
end

-- merge_run merges count elements, from ARGV[first] on, into a list at index.
local function merge_run(list, size, index, count, first)
  -- One LSET costs as much as moving about six elements. For a long run it is
  -- cheaper to cut off the list's tail and push it back changed.
  local rewrite = count * 6 > size - index and count > 1
  local held = call('LRANGE', list, index, rewrite and -1 or index + count - 1)
  local changed = false
  for i = 1, count do
    local new, old = ARGV[first + i - 1], held[i]
    if new ~= '' and new ~= old and (old == '' or beats(new, old)) then
      held[i], changed = new, true
      if not rewrite then call('LSET', list, index + i - 1, new) end
    end
  end
  if rewrite and changed then
    if index == 0 then call('DEL', list) else call('LTRIM', list, 0, index - 1) end
    call('RPUSH', list, unpack(held))
  end
end

local function create_list(list, size, runs)
  if runs[1].count == size then
    return call('RPUSH', list, unpack(ARGV, runs[1].first, runs[1].first + size - 1))
  end
  local elements = {}
  for i = 1, size do elements[i] = '' end
  for _, run in ipairs(runs) do
    for i = 1, run.count do elements[run.index + i] = ARGV[run.first + i - 1] end
  end
  call('RPUSH', list, unpack(elements))
end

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

local function plan_bucket(shard, size)
  local list, buckets = key(), key()
  local series, bucket, expiry, has_reading = arg(), arg(), arg(), arg() == '1'
  local runs = {}
  for i = 1, number() do
    local index, count = number(), number()
    runs[i] = {index = index, count = count, first = skip(count)}
  end

  local exists = exists_as(list, 'list')
  if exists and call('LLEN', list) ~= size then
    refuse('foreign', list, 'a list that does not have ' .. size .. ' elements')
  end
  -- Only a cluster can keep a bucket and lose what lists it.
  local trusted = exists and not clustered
  local has_buckets = trusted or exists_as(buckets, 'zset')

  return function()
    if exists then
      for _, run in ipairs(runs) do merge_run(list, size, run.index, run.count, run.first) end
    else
      create_list(list, size, runs)
    end
    if not trusted then
      local was_listed = call('ZADD', buckets, bucket, bucket) == 0
      if was_listed and not exists and not clearing and tonumber(bucket) >= shard.kept_from then note_damage(list) end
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
      if not shard.oldest or tonumber(bucket) < tonumber(shard.oldest) then shard.oldest = bucket end
    end
    if expiry ~= '0' then
      call('EXPIREAT', list, expiry)
    elseif exists then
      call('PERSIST', list)
    end
  end
end

local function plan_readings()
  local indexes, shapes, oldest = {key(), key(), key()}, key(), key()
  local shard = {indexes = indexes, erased_only = key(), new_series = {}}
  local new_shapes = number()
  local first_shape = skip(2 * new_shapes)
  shard.kept_from = number()
  local size, writes = number(), {}
  for i = 1, number() do writes[i] = plan_bucket(shard, size) end
  if #writes > 0 then
    require_permission('LRANGE', 'LSET', 'LTRIM', 'RPUSH', 'ZADD', 'ZREM', 'HSET', 'EXPIREAT', 'PERSIST', 'DEL')
    exists_as(oldest, 'zset')
    shard.has_erased_only = exists_as(shard.erased_only, 'zset')
  end
  if #writes > 0 or clustered then
    for _, index in ipairs(indexes) do permanent_exists_as(index, 'zset', pin_index) end
    permanent_exists_as(shapes, 'hash')
  end

  return function()
    for i = first_shape, first_shape + 2 * new_shapes - 1, 2 do
      call('HSET', shapes, ARGV[i], ARGV[i + 1])
    end
    for _, write in ipairs(writes) do write() end
    if shard.oldest then call('ZADD', oldest, 'LT', shard.oldest, 'bucket') end
  end
end
