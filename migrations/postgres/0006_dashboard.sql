-- Keyed by a hash of the cookie, so a copy of the database signs nobody in.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    session TEXT NOT NULL
);

-- What a search finds a Fix by, in lower case. Lists read this index alone, and so never a Fix's data.
ALTER TABLE fixes ADD COLUMN words TEXT NOT NULL DEFAULT '';
CREATE INDEX fixes_for_lists ON fixes (id, repository, stage, words);

-- Copied from the entry, so that an experiment is counted without reading it.
ALTER TABLE ledger ADD COLUMN repository TEXT NOT NULL DEFAULT '';
ALTER TABLE ledger ADD COLUMN outcome TEXT NOT NULL DEFAULT '';
CREATE INDEX ledger_for_counts ON ledger (experiment, repository, outcome);

-- The same for a dataset's entries.
ALTER TABLE dataset_entries ADD COLUMN repository TEXT NOT NULL DEFAULT '';
ALTER TABLE dataset_entries ADD COLUMN state TEXT NOT NULL DEFAULT '';
ALTER TABLE dataset_entries ADD COLUMN since TEXT NOT NULL DEFAULT '';
CREATE INDEX dataset_entries_for_lists ON dataset_entries (dataset, state, since, repository, id);

-- All that pushing a held patch would change, as it was shown on GitHub.
ALTER TABLE attempts ADD COLUMN held_diff TEXT;

-- The overview counts in this order, so it needs no sort. The expressions are those of src/store/listing.rs.
CREATE INDEX changes_by_week ON changes (
    ((labeled_at + 259200000) / 604800000),
    (CASE WHEN opened_at IS NULL THEN 0 ELSE 1 END + CASE WHEN green_at IS NULL THEN 0 ELSE 2 END
        + CASE WHEN merged_at IS NULL THEN 0 ELSE 4 END + CASE WHEN closed_at IS NULL THEN 0 ELSE 8 END
        + CASE WHEN scanned_at IS NULL THEN 0 ELSE 16 END + CASE WHEN reverted_at IS NULL THEN 0 ELSE 32 END
        + CASE WHEN reverted_at - merged_at <= 2592000000 THEN 64 ELSE 0 END
        + CASE WHEN followed_up_at - merged_at <= 2592000000 THEN 128 ELSE 0 END),
    repository, merged_at, micro_usd
);
