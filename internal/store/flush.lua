
local guard = plan_guard(key())
if refusal then return refusal end
local tallies = plan_tallies(key(), key(), key(), key(), key())
local manifest = plan_manifest()
local readings = plan_readings()
local ids = plan_ids()
local usage = plan_usage()
check_erases()
if refusal then return refusal end

guard()
readings()
ids()
usage()
tallies() -- after readings(), which adds to the displaced
manifest()
return reply
