
-- describe reads an element's head, as package format wrote it.
local function describe(element)
  local head, a, b, c, d = string.byte(element, 1, 5)
  local offset = 0
  if d and head % 128 >= 64 then offset = ((a * 256 + b) * 256 + c) * 256 + d end
  return head >= 128, offset, head % 64 == 32
end

-- keep_latest returns what a slot that is not empty holds after a write, in an app that keeps one
-- reading in it. It decides like Element.Beats.
local function keep_latest(new, old, member, index)
  local new_stream, new_offset, new_erased = describe(new)
  local old_stream, old_offset, old_erased = describe(old)
  if new_offset ~= old_offset then
    note_displaced(member, new_stream and old_stream, index)
    if not new_erased and not old_erased then displaced = displaced + 1 end
  end
  if new_stream ~= old_stream then return new_stream and new or old end
  return new_offset >= old_offset and new or old
end

local SHARED = string.char(36)
local shared_bytes -- that the present bucket's list takes in shared slots

-- members returns the elements that a slot holds, each after its length.
local function members(element)
  if string.sub(element, 1, 1) == SHARED then return string.sub(element, 2) end
  local size, length = #element, ''
  while size >= 128 do
    length = length .. string.char(size % 128 + 128)
    size = math.floor(size / 128)
  end
  shared_bytes = shared_bytes + #element
  return length .. string.char(size) .. element
end

-- keep_all is keep_latest for an app that keeps all readings. Readers find each time's winner.
local function keep_all(new, old)
  return SHARED .. members(old) .. members(new)
end

-- merge_run merges count elements, from ARGV[first] on, into a list at index.
local function merge_run(list, size, index, count, first, keep, member)
  -- One LSET costs as much as moving about six elements. For a long run it is
  -- cheaper to cut off the list's tail and push it back changed.
  local rewrite = count * 6 > size - index and count > 1
  local held = call('LRANGE', list, index, rewrite and -1 or index + count - 1)
  local changed = false
  for i = 1, count do
    local new, old = ARGV[first + i - 1], held[i]
    if new ~= '' and old ~= '' and new ~= old then new = keep(new, old, member, index + i - 1) end
    if new ~= '' and new ~= old then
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
