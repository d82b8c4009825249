
-- check_erases refuses the call if its writer knows fewer erases than the shard requires, or
-- needs the shard to know its erases and the shard does not. guard.go sends the arguments.
local function check_erases()
  local erasure, known, required = key(), number(), arg() == '1'
  if not known then return end
  local count = string.match(call('GET', erasure) or '', '^%d+')
  if count and tonumber(count) > known or not count and required then refuse('erases', count or '') end
end
