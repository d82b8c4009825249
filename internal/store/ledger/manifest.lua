
-- In a cluster, a flush notices that its shard has lost some keys and kept
-- others. manifest.go explains it.

local clustered
local clearing -- whether a backfill's --clear is deleting buckets that are still listed
local permanent = {} -- the keys given to permanent_exists_as, by name
local damaged -- the first key that shows a loss

local function note_damage(name)
  if clustered then damaged = damaged or name end
end

-- permanent_exists_as is exists_as for a key that never expires and is never deleted. If pin
-- is given, it is called before the key enters the manifest, and makes sure that the key is
-- never deleted.
local function permanent_exists_as(name, want, pin)
  local exists = exists_as(name, want)
  if clustered then permanent[name] = {existed = exists, pin = pin} end
  return exists
end

-- plan_manifest comes before the plans that call permanent_exists_as, and writes after them.
local function plan_manifest()
  local ledger, tallies, fingerprint = KEYS[1], KEYS[2], ARGV[1]
  clustered = arg() == '1'
  local incident = arg()
  if not clustered then return function() end end
  local had_ledger = call('HGET', ledger, 'settings')
  clearing = string.find(call('HGET', ledger, 'at:backfill-clear') or '', '^clearing ')
  permanent_exists_as(tallies, 'hash')

  return function()
    if not had_ledger then
      -- A repair moves no position, but its keys must not look older than the ledger.
      for name, known in pairs(permanent) do
        if not known.existed and call('EXISTS', name) == 1 then call('HSET', ledger, 'settings', fingerprint) end
      end
      if not call('HGET', ledger, 'settings') then return end
    end
    for name, known in pairs(permanent) do
      local listed = call('HGET', ledger, 'key:' .. name)
      if known.existed and not had_ledger or listed and not known.existed then note_damage(name) end
      if not (listed and known.existed) and call('EXISTS', name) == 1 then
        if known.pin then known.pin(name) end
        call('HSET', ledger, 'key:' .. name, '1')
      end
    end
    if damaged and not call('HGET', ledger, 'damage') then
      call('HSET', ledger, 'damage', incident .. ' ' .. damaged)
    end
  end
end
