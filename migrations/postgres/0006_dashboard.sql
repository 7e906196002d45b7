-- Keyed by a hash of the cookie, so a copy of the database signs nobody in.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    session TEXT NOT NULL
);

-- Lists and counts read these alone, and so never a row's JSON.
CREATE INDEX fixes_for_lists ON fixes (id, repository, stage, words);
CREATE INDEX ledger_for_counts ON ledger (experiment, repository, outcome);
CREATE INDEX dataset_entries_for_lists ON dataset_entries (dataset, state, since, repository, id);

-- The overview counts in this order, so it needs no sort. The expressions are those of `fixes_by_week`.
CREATE INDEX changes_by_week ON changes (
    ((labeled_at + 259200000) / 604800000),
    (CASE WHEN opened_at IS NULL THEN 0 ELSE 1 END + CASE WHEN green_at IS NULL THEN 0 ELSE 2 END
        + CASE WHEN merged_at IS NULL THEN 0 ELSE 4 END + CASE WHEN closed_at IS NULL THEN 0 ELSE 8 END
        + CASE WHEN scanned_at IS NULL THEN 0 ELSE 16 END + CASE WHEN reverted_at IS NULL THEN 0 ELSE 32 END
        + CASE WHEN reverted_at - merged_at <= 2592000000 THEN 64 ELSE 0 END
        + CASE WHEN followed_up_at - merged_at <= 2592000000 THEN 128 ELSE 0 END),
    repository, merged_at, micro_usd
);
