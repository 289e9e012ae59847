#!lua flags=allow-oom
-- Gives WAIT a write to wait for, which a full Redis still takes. No input or output.
redis.call('SET', KEYS[1], '', 'PX', 1000)
