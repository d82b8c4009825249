
-- The steps of a purge. KEYS[1] is the shard's ledger, and ARGV[1] names the step. Each step
-- returns a number.

local manifest = key()
local steps = {}

-- unlist takes a key that is gone out of the ledger's manifest, so that it does not look lost.
local function unlist(name)
  if call('EXISTS', name) == 0 then call('HDEL', manifest, 'key:' .. name) end
end

-- counts removes keys from a day, and their uses from its total.
function steps.counts()
  local counts, days = key(), key()
  local low_field, high_field, token_field, token = arg(), arg(), arg(), arg()
  local low, high = tonumber(call('HGET', days, low_field) or 0), tonumber(call('HGET', days, high_field) or 0)
  local first = args_read + 1
  for i = first, #ARGV do
    local count = (call('ZSCORE', counts, ARGV[i]) or 0) + 0
    local part = math.fmod(count, 1e9)
    low, high = low - part, high - (count - part) / 1e9
  end
  local carry = math.floor(low / 1e9)
  low, high = low - carry * 1e9, high + carry
  if high < 0 then low, high = 0, 0 end -- counts past 2^53 are rounded
  local removed = call('ZREM', counts, unpack(ARGV, first))
  call('HSET', days, low_field, string.format('%.0f', low), high_field, string.format('%.0f', high), token_field, token)
  return removed
end

-- members removes keys from a sorted set and from the hash that goes with it.
function steps.members()
  local set, hash = key(), key()
  local removed = call('ZREM', set, unpack(ARGV, 2))
  call('HDEL', hash, unpack(ARGV, 2))
  unlist(set)
  unlist(hash)
  return removed
end

-- reads gives the reads with some IDs to the unknown reader. It returns for how many of the keys
-- it had time.
function steps.reads()
  local readers, ids = key(), arg()
  local renamed = {}
  for at = 1, #ids, 6 do renamed[string.sub(ids, at, at + 5)] = unnamed_id end
  for i = 3, #ARGV do
    local named_day, unnamed_day, _, reads = string.match(call('HGET', readers, ARGV[i]) or '', readers_pattern)
    if reads then
      reads = latest_reads(reads, renamed)
      call('HSET', readers, ARGV[i], named_day .. ' ' .. unnamed_day .. ' ' .. limit_for(reads) .. ' ' .. reads)
    end
    if reads_to_merge <= 0 then return i - 2 end
  end
  return #ARGV - 2
end

-- origins frees the places of origins, each given as its ID and its encoded form.
function steps.origins()
  local origins, services = key(), key()
  for i = 2, #ARGV, 2 do
    if call('HDEL', origins, ARGV[i]) == 1 then call('HINCRBY', origins, 'size', -1) end
    call('HDEL', services, 'by:' .. ARGV[i + 1])
  end
  unlist(services)
  return 0
end

-- env frees the place of an env whose counts are gone.
function steps.env()
  local services, days = key(), key()
  if call('HDEL', services, arg()) == 1 then call('HINCRBY', services, 'envs', -1) end
  call('DEL', days)
  unlist(days)
  return 0
end

function steps.overflow()
  local services = key()
  call('HDEL', services, 'overflow')
  unlist(services)
  return 0
end

-- ids forgets some IDs, unless a consumer has used them since a time. It returns 1 if there may be more.
function steps.ids()
  local ids, queue, since = key(), key(), number()
  if (tonumber(call('HGET', ids, 'touched') or 0) or 0) >= since then return 0 end
  return forget_ids(ids, queue, math.huge, 4000) and 1 or 0
end

return steps[arg()]()
