-- It has its one row while GitHub is polled.
CREATE TABLE poller (
    one BIGINT PRIMARY KEY,
    holder TEXT NOT NULL,
    held_until BIGINT NOT NULL,
    -- From when a repository that is new to it is read.
    since BIGINT NOT NULL
);

-- All that happened before `since` has been seen.
CREATE TABLE polled (
    repository BIGINT PRIMARY KEY,
    since BIGINT NOT NULL
);

-- Who had each name in the settings' `accounts` when it was first met. A name that is given up can be taken by anyone.
CREATE TABLE accounts (
    login TEXT PRIMARY KEY,
    id BIGINT NOT NULL
);
