#!lua
-- One member's round trip to its job: commit, add, claim, and see whether the job is over.
-- In: a JobBatch. Out: the fields of a JobReply, or false if the job is gone.
--@include common
local LANES_PER_REPLY = 1000
local meta = call('HMGET', root, 'uid', 'state', 'serial', 'done', 'failed', 'items', 'seeded', 'hold')
if meta[1] ~= input.uid then return false end
local last_seq = tonumber(call('HGET', key('seqs'), input.member)) or 0
if input.seq <= last_seq then return call('HGET', key('replies'), input.member) end
local job = {state = meta[2], serial = tonumber(meta[3]), done = tonumber(meta[4]), failed = tonumber(meta[5]),
  items = tonumber(meta[6]), seeded = tonumber(meta[7]), hold = tonumber(meta[8])}
--@include seen
--@include queue
--@include commit
--@include claim

local open = job.state == 'running' or job.state == 'paused'
-- The batch numbers of a job that is over may simply have expired.
local rolled_back = open and input.seq > last_seq + 1
local receipts, claims, drained, seeder = {}, {}, {}, false
if open then
  for _, member in ipairs(input.dead) do dismiss(member, true) end
  do_chores()
end
for at, one in ipairs(input.commits) do receipts[at] = open and commit(unpack(one)) or REFUSED end
if open then
  add_entries(input.entries)
  add_items(input.items)
  flush_items()
  if rolled_back then take_back(input.member, false) elseif input.seeded then job.seeded = 1 end
  if input.hold > 0 then job.hold = math.max(job.hold, now + input.hold) end
end
if input.leave then dismiss(input.member, false) end

local pending, ended = call('HLEN', key('requests')), job.done + job.failed
local reason = open and (
  pending == 0 and job.seeded == 1 and job.hold <= now and ''
  or input.max_pages > 0 and ended >= input.max_pages and 'job.max_pages'
  or input.max_items > 0 and job.items >= input.max_items and 'job.max_items')
if reason then
  job.state = 'done'
  set_state('done', reason)
end
if job.state == 'running' and call('ZSCORE', key('members'), input.member) then
  local room = input.max_pages > 0 and input.max_pages - ended - call('HLEN', key('claims')) or math.huge
  claims, drained = claim(input.asks, room)
  if input.seed and job.seeded == 0 then
    call('HSETNX', root, 'seeder', input.member)
    seeder = call('HGET', root, 'seeder') == input.member
  end
end
announce()

for _, counter in ipairs(input.counters) do call('HINCRBY', key('counters'), counter[1], whole(counter[2])) end
for kind, count in pairs(duplicates) do
  if count > 0 then call('HINCRBY', key('counters'), 'duplicate:' .. kind, count) end
end
for _, note in ipairs(input.notes) do call('HSET', key('notes:' .. note[1]), note[2], note[3]) end
call('HSET', root, 'serial', job.serial, 'done', job.done, 'failed', job.failed, 'items', job.items,
  'seeded', job.seeded, 'hold', job.hold)

local lanes = call('ZRANGE', key('lanes'), input.since + 1, '+inf', 'BYSCORE', 'LIMIT', 0, LANES_PER_REPLY)
local version = #lanes == LANES_PER_REPLY and tonumber(call('ZSCORE', key('lanes'), lanes[#lanes]))
  or number('version')
local next_due = tonumber(call('ZRANGE', key('delayed'), 0, 0, 'WITHSCORES')[2]) or 0
local reply = cmsgpack.pack({now, job.state, rolled_back, receipts, claims, drained, lanes, version, next_due,
  seeder, job.seeded == 1, pending, ended})
call('HSET', key('seqs'), input.member, input.seq)
call('HSET', key('replies'), input.member, reply)
return reply
