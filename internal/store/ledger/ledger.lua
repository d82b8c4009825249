-- Redis does not undo a script that fails halfway. So each part of the flush is
-- a plan function, which reads its arguments and checks, and returns a function
-- that writes and cannot fail. Positions and counts stay strings, since Lua's
-- numbers are doubles.

local call = redis.call
local keys_read, args_read = 0, 0
local refusal -- the reply, once any check has failed
local displaced = 0
local shard_format -- the storage format of this shard, which plan_guard sets

local function key()
  keys_read = keys_read + 1
  return KEYS[keys_read]
end

local function arg()
  args_read = args_read + 1
  return ARGV[args_read]
end

local function number()
  return tonumber(arg())
end

-- skip passes over n arguments, and returns the index of the first.
local function skip(n)
  args_read = args_read + n
  return args_read - n + 1
end

local function refuse(...)
  refusal = refusal or {...}
end

-- exists_as reports whether a key exists. It refuses the call if the key has another type.
local function exists_as(name, want)
  local have = call('TYPE', name).ok
  if have ~= want and have ~= 'none' then
    refuse('foreign', name, 'a ' .. have .. ' where a ' .. want .. ' belongs')
  end
  return have == want
end

-- require_count refuses the call if HINCRBY would fail on a field of an existing hash.
local function require_count(name, field)
  local value = call('HGET', name, field)
  if value and not (value == '0' or (#value < 19 and string.find(value, '^[1-9]%d*$'))) then
    refuse('foreign', name, 'its field ' .. field .. ' is not a count')
  end
end

-- require_permission refuses the call if the user's ACL bars one of the commands.
local function require_permission(...)
  if not redis.acl_check_cmd then return end
  for _, command in ipairs({...}) do
    local operands = ({DEL = 0, PERSIST = 0, LINDEX = 1, EXPIREAT = 1})[command] or 2
    if not redis.acl_check_cmd(command, KEYS[1], unpack({'0', '0'}, 1, operands)) then
      refuse('denied', command)
    end
  end
end

local function plan_guard(ledger)
  -- A shard with no ledger takes the first settings. One that has the second keeps them.
  local fingerprint, other_format = arg(), arg()
  local after, token, sources = arg(), arg(), number()
  local first = skip(4 * sources)
  local exists = exists_as(ledger, 'hash')
  local function field(name)
    return exists and call('HGET', ledger, name) or ''
  end

  local stored = field('settings')
  if stored == other_format then fingerprint = stored end
  if stored ~= '' and stored ~= fingerprint then refuse('settings', stored) end
  shard_format = tonumber(string.match(fingerprint, '%d+'))
  local changed, removed = {}, {}
  local function set(name, value)
    if value == '' then
      removed[#removed + 1] = name
    else
      changed[#changed + 1] = name
      changed[#changed + 1] = value
    end
  end
  for i = first, first + 4 * sources - 1, 4 do
    local source, from, to, own = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3] ~= ''
    if field('at:' .. source) ~= from then refuse('moved') end
    if own and after ~= '' and field('token:' .. source) ~= after then refuse('moved') end
    if own and token ~= after then set('token:' .. source, token) end
    if token == '' and to ~= from then set('at:' .. source, to) end
  end
  if #changed + #removed > 0 then
    require_permission('HSET', 'HDEL')
    -- There is always an HSET first, because Redis checks its memory limit only at
    -- a script's first write, and only if that write can take memory.
    if stored ~= fingerprint or #changed == 0 then set('settings', fingerprint) end
  end

  return function()
    for i = 1, #changed, 1000 do call('HSET', ledger, unpack(changed, i, math.min(i + 999, #changed))) end
    for _, name in ipairs(removed) do call('HDEL', ledger, name) end
  end
end

-- plan_unread widens each loss that the hash already has, so that no number of
-- holes in a partition takes more than one field.
local function plan_unread(unread)
  local changes = {}
  local count = number() / 4
  local exists = count > 0 and exists_as(unread, 'hash')
  for i = 1, count do
    local field, from, removed, ending = arg(), arg(), number(), arg()
    local old = exists and call('HGET', unread, field) or ''
    local old_from, old_removed = string.match(old, '^(%d+) (%d+) ')
    if old_from and tonumber(old_from) < tonumber(from) then from = old_from end
    removed = string.format('%.0f', removed + tonumber(old_removed or 0))
    changes[i] = {field, ending ~= '' and from .. ' ' .. removed .. ' ' .. ending}
  end
  if count > 0 then require_permission('HSET', 'HDEL') end

  return function()
    for _, change in ipairs(changes) do
      if change[2] then
        call('HSET', unread, change[1], change[2])
      else
        call('HDEL', unread, change[1])
      end
    end
  end
end

local function plan_tallies(tallies, rejects, lost, unread, omissions)
  displaced = number()
  local counts = number()
  local first_count = skip(2 * counts)
  local kept, notes = number(), number()
  local first_note = skip(notes)
  local losses = number()
  local first_loss = skip(losses)
  local write_unread = plan_unread(unread)
  local most_omissions, omitted = number(), number()
  local first_omission = skip(4 * omitted)

  require_permission('HINCRBY')
  if exists_as(tallies, 'hash') then
    require_count(tallies, 'displaced')
    for i = first_count, first_count + 2 * counts - 1, 2 do require_count(tallies, ARGV[i]) end
  end
  if notes > 0 then
    require_permission('LPUSH', 'LTRIM')
    exists_as(rejects, 'list')
  end
  if losses > 0 then
    require_permission('SADD')
    exists_as(lost, 'set')
  end
  if omitted > 0 then
    require_permission('ZINCRBY')
    exists_as(omissions, 'zset')
  end

  return function()
    if displaced > 0 then call('HINCRBY', tallies, 'displaced', displaced) end
    for i = first_count, first_count + 2 * counts - 1, 2 do
      call('HINCRBY', tallies, ARGV[i], ARGV[i + 1])
    end
    if notes > 0 then
      call('LPUSH', rejects, unpack(ARGV, first_note, first_note + notes - 1))
      call('LTRIM', rejects, 0, kept - 1)
    end
    for i = first_loss, first_loss + losses - 1 do call('SADD', lost, ARGV[i]) end
    write_unread()
    -- Each omission comes as its count and three forms, from narrow to wide. The
    -- fuller the set is, the wider the form that a new one takes.
    for i = first_omission, first_omission + 4 * omitted - 1, 4 do
      local form, size = 1, call('ZCARD', omissions)
      while form < 3 and size >= form * most_omissions and not call('ZSCORE', omissions, ARGV[i + form]) do
        form = form + 1
      end
      call('ZINCRBY', omissions, ARGV[i], ARGV[i + form])
    end
  end
end
