-- Times are milliseconds since 1970, money is millionths of a dollar, and JSON is text.

CREATE TABLE deliveries (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    event TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    -- An LZ4 block, after its length in four little-endian bytes.
    payload BLOB NOT NULL
);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    queue TEXT NOT NULL,
    once_key TEXT UNIQUE,
    lane TEXT,
    -- Empty, or the lane, once the job has had to wait for another in it.
    pile TEXT NOT NULL DEFAULT '',
    state TEXT NOT NULL DEFAULT 'waiting',
    tries BIGINT NOT NULL DEFAULT 0,
    -- When a waiting job may start, or when a running job's lease ends.
    due_at BIGINT NOT NULL,
    -- Slow jobs are taken by turn. Those with one owner get successive turns.
    owner BIGINT,
    turn BIGINT NOT NULL DEFAULT 0,
    error TEXT,
    payload TEXT NOT NULL
);
CREATE INDEX jobs_due ON jobs (queue, pile, due_at) WHERE state IN ('waiting', 'running');
CREATE UNIQUE INDEX jobs_one_per_lane ON jobs (lane) WHERE state = 'running';

CREATE TABLE fixes (
    id INTEGER PRIMARY KEY,
    repository BIGINT NOT NULL,
    issue BIGINT NOT NULL,
    active BIGINT NOT NULL,
    stage TEXT NOT NULL,
    pull BIGINT,
    -- What a search finds it by, in lower case.
    words TEXT NOT NULL DEFAULT '',
    data TEXT NOT NULL
);
CREATE UNIQUE INDEX fixes_one_per_issue ON fixes (repository, issue) WHERE active = 1;
CREATE INDEX fixes_by_issue ON fixes (repository, issue);
CREATE INDEX fixes_by_pull ON fixes (repository, pull);

CREATE TABLE attempts (
    id TEXT PRIMARY KEY,
    started_at BIGINT NOT NULL,
    start TEXT NOT NULL,
    outcome TEXT,
    -- All that pushing a held patch would change, as it was shown on GitHub.
    held_diff TEXT,
    patch BLOB
);

CREATE TABLE trace_entries (
    attempt TEXT NOT NULL REFERENCES attempts (id),
    position BIGINT NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (attempt, position)
);

-- How far a periodic job has come.
CREATE TABLE bookmarks (
    name TEXT PRIMARY KEY,
    moment BIGINT NOT NULL
);

CREATE TABLE spending (
    scope TEXT PRIMARY KEY,
    micro_usd BIGINT NOT NULL
);
