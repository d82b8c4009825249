
local NO_LIMIT = 2 ^ 52 -- later than any time; view.go knows it too

-- try runs a command, and returns nil if its key has another type. A reader's ACL lacks TYPE.
local function try(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if not string.find(reply.err, 'WRONGTYPE', 1, true) then redis.call(...) end
  return nil
end

-- view returns a bucket's kind, the block that covers a time, the first and last time that this
-- block covers, and the elements of the bucket's list from index first to index last.
local function view(bucket, second_list, time, first, last)
  local kind, block, low, high = 'block', try('GET', bucket), -NO_LIMIT, NO_LIMIT
  if block == false then return {'none', '', low, high, {}} end
  if not block then
    local elements = try('LRANGE', bucket, first, last)
    if elements then return {'list', '', low, high, elements} end
    local found = try('ZRANGE', bucket, time, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
    if not found then return {'foreign', bucket, low, high, {}} end
    local before = redis.call('ZRANGE', bucket, '(' .. time, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 1, 'WITHSCORES')
    kind, block = 'blocks', found[1] or ''
    if before[1] then low = tonumber(before[2]) + 1 end
    if found[1] then high = tonumber(found[2]) end
  end
  local elements = not second_list and {} or try('LRANGE', second_list, first, last)
  if not elements then return {'foreign', second_list, low, high, {}} end
  return {kind, block, low, high, elements}
end
