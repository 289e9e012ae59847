-- Format 1 of the history. docs/watching.md describes these tables to users, so no name here may change.
-- The writer holds a lock, and so numbers rows itself. On PostgreSQL, INTEGER is BIGINT and BLOB is BYTEA.

CREATE TABLE history_meta (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE history_runs (
    id INTEGER PRIMARY KEY,
    watch TEXT NOT NULL,
    spider TEXT NOT NULL,
    arguments TEXT NOT NULL,
    job TEXT NOT NULL,
    uid TEXT NOT NULL,
    status TEXT NOT NULL,
    started TEXT NOT NULL,
    finished TEXT,
    items INTEGER NOT NULL,
    note TEXT NOT NULL
);
CREATE INDEX history_runs_by_uid ON history_runs (uid);

-- `fingerprint` stands for the watch and the key, and `digest` for the data. An item that is gone has no digest.
-- The first index alone thus tells which items of a batch are as they were.
CREATE TABLE history_items (
    id INTEGER PRIMARY KEY,
    watch TEXT NOT NULL,
    key TEXT NOT NULL,
    gone INTEGER NOT NULL,
    missed INTEGER NOT NULL,
    first_run INTEGER NOT NULL,
    fingerprint BLOB NOT NULL,
    digest BLOB,
    data TEXT NOT NULL
);
CREATE INDEX history_items_by_key ON history_items (fingerprint, digest, id);
CREATE INDEX history_items_present ON history_items (watch, gone, id, missed);

CREATE TABLE history_changes (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    item INTEGER NOT NULL,
    key TEXT NOT NULL,
    change TEXT NOT NULL,
    field TEXT,
    old TEXT,
    new TEXT,
    at TEXT NOT NULL,
    low INTEGER NOT NULL,
    announced INTEGER NOT NULL
);
CREATE INDEX history_changes_by_run ON history_changes (run, id);
CREATE INDEX history_changes_by_item ON history_changes (item);

-- What an open run has received. Items that differ from their state are staged whole, the others by their ids.
CREATE TABLE history_staged (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    batch INTEGER NOT NULL,
    key TEXT NOT NULL,
    fingerprint BLOB NOT NULL,
    digest BLOB NOT NULL,
    data TEXT NOT NULL
);

CREATE TABLE history_batches (
    run INTEGER NOT NULL,
    batch INTEGER NOT NULL,
    items INTEGER NOT NULL,
    unchanged BLOB NOT NULL,
    PRIMARY KEY (run, batch)
)
