-- Included first by every script.
-- KEYS[1] is a job's or a pool's root key. All other keys extend it, and so share its hash tag.
-- The caller declares them too (keys.py), but for lanes and backlogs, whose names a script finds as it runs.
-- ARGV[1] is the input, as msgpack.
local call = redis.call
local root = KEYS[1]
local input = cmsgpack.unpack(ARGV[1])
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function key(name)
  return root .. ':' .. name
end

local function number(name)
  return tonumber(call('HGET', root, name)) or 0
end

-- For an argument that has to be an integer. Redis 7.2.0 to 7.2.4 pass a round number on as 1e+8.
local function whole(value)
  return string.format('%.0f', value)
end

-- Versions follow the clock, so that a store that was rolled back does not hand one out twice.
local function next_version()
  local version = math.max(number('version') + 1, now * 1000)
  call('HSET', root, 'version', version)
  return version
end

local function record(hash, field)
  local packed = call('HGET', key(hash), field)
  return packed and cmsgpack.unpack(packed)
end

local function put_record(hash, field, value)
  call('HSET', key(hash), field, cmsgpack.pack(value))
end
