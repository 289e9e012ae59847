-- Ending a claim, with the requests and items that came of it. Needs `job`, the job's counts.
local DONE, FAILED, AGAIN = 0, 1, 2
local REFUSED, ACCEPTED, SESSION_IDLE = 0, 1, 2
local lines = {}
local duplicates = {request = 0, item = 0}

local function present(id)
  return call('HEXISTS', key('requests'), id) == 1 or job.failed > 0 and call('HEXISTS', key('failed'), id) == 1
end

local function add_entries(entries)
  for _, entry in ipairs(entries) do
    local id, lane, priority, session, payload, dedupe = unpack(entry)
    if (not dedupe or first_sight(id)) and not present(id) then
      job.serial = job.serial + 1
      enqueue(id, {lane, job.serial - priority * PRIORITY_STEP, session, payload, '', 0})
    else
      duplicates.request = duplicates.request + 1
    end
  end
end

local function add_items(items)
  for _, item in ipairs(items) do
    if input.max_items > 0 and job.items >= input.max_items then return end
    if item[1] == '' or first_sight(item[1]) then
      job.items = job.items + 1
      lines[#lines + 1] = item[2]
    else
      duplicates.item = duplicates.item + 1
    end
  end
end

-- A log entry's id is the count of items up to its end.
local function flush_items()
  if #lines == 0 then return end
  local text = table.concat(lines, '\n')
  call('XADD', key('log'), whole(job.items), 'items', text)
  call('HINCRBY', root, 'log_bytes', #text)
end

local function unqueue(id, request)
  local lane = key('lane:' .. request[LANE])
  call('ZREM', key('delayed'), id)
  if call('ZREM', lane, id) == 1 and call('EXISTS', lane) == 0 then call('ZREM', key('lanes'), request[LANE]) end
end

local function commit(id, token, ending, entries, items, memo, delay, lane, state, to_back)
  if token ~= 0 and call('HGET', key('claims'), id) ~= input.member .. ' ' .. token then return REFUSED end
  local request = record('requests', id)
  if not request or (token == 0 and request[SESSION] ~= '') then return REFUSED end
  if token == 0 then unqueue(id, request) end
  call('HDEL', key('claims'), id)
  local session = request[SESSION]
  if session ~= '' and state ~= '' then put_record('sessions', session, {id, state}) end
  request[MEMO] = memo
  if ending == AGAIN then
    if lane ~= '' then request[LANE] = lane end
    if to_back then
      job.serial = job.serial + 1
      request[SCORE] = request[SCORE] - request[SCORE] % PRIORITY_STEP + job.serial
    end
    put_record('requests', id, request)
    if delay > 0 then call('ZADD', key('delayed'), now + delay, id) else push(id, request) end
    return ACCEPTED
  end
  call('HDEL', key('requests'), id)
  if ending == FAILED then
    put_record('failed', id, request)
    job.failed = job.failed + 1
  else
    job.done = job.done + 1
  end
  add_entries(entries)
  add_items(items)
  return (session == '' or advance(session)) and ACCEPTED or SESSION_IDLE
end
