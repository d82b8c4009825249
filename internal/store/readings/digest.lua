
-- digest is the same as view.digest in rewrite_store.go.
local function digest(seen)
  local kind, block, low, high, elements = unpack(seen)
  return redis.sha1hex(string.format('%s %.0f %.0f %d ', kind, low, high, #block) .. block .. table.concat(elements, '\255\0\254'))
end
