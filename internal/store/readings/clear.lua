
-- Empties the slots that a backfill wrote. KEYS are the ledger's keys and then the buckets,
-- and the last argument is the number of the ledger's keys. A bucket that holds no reading
-- from the stream is deleted.
local guard = plan_guard(key())
if refusal then return refusal end
local buckets = {}
for i = tonumber(ARGV[#ARGV]) + 1, #KEYS do
  if exists_as(KEYS[i], 'list') then buckets[#buckets + 1] = KEYS[i] end
end
require_permission('LRANGE', 'LSET', 'DEL')
if refusal then return refusal end

for _, list in ipairs(buckets) do
  local loaded, streamed = {}, false
  for index, element in ipairs(call('LRANGE', list, 0, -1)) do
    if element ~= '' then
      if string.byte(element) >= 128 then streamed = true else loaded[#loaded + 1] = index - 1 end
    end
  end
  if streamed then
    for _, index in ipairs(loaded) do call('LSET', list, index, '') end
  else
    call('DEL', list)
  end
end
guard()
return {'ok'}
