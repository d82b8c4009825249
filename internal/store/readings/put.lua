
-- put_shapes stores count shapes, each of which is an ID and its bytes, from ARGV[first] on.
local function put_shapes(shapes, first, count)
  for i = first, first + 2 * count - 1, 2 do call('HSET', shapes, ARGV[i], ARGV[i + 1]) end
end

-- put_blocks stores count blocks, each of which is the last time that it covers and its bytes,
-- from ARGV[first] on. A bucket's only block is a string, which takes far less memory.
local function put_blocks(bucket, first, count, is_split)
  if count == 1 and not is_split then
    call('SET', bucket, ARGV[first + 1])
  else
    for i = first, first + 2 * count - 1, 2 do call('ZADD', bucket, ARGV[i], ARGV[i + 1]) end
  end
end
