CREATE TABLE datasets (
    name TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    -- Rises with each task that is admitted, which tells a process whether it knows them all.
    admissions BIGINT NOT NULL DEFAULT 0
);

-- Where a repository's commits may be found. One name can have several places.
CREATE TABLE dataset_repositories (
    dataset TEXT NOT NULL REFERENCES datasets (name),
    name TEXT NOT NULL,
    location TEXT NOT NULL,
    PRIMARY KEY (dataset, name, location)
);

-- All that was ever proposed, and where it stands.
CREATE TABLE dataset_entries (
    dataset TEXT NOT NULL REFERENCES datasets (name),
    id TEXT NOT NULL,
    entry TEXT NOT NULL,
    -- These three are copied from the entry.
    repository TEXT NOT NULL DEFAULT '',
    state TEXT NOT NULL DEFAULT '',
    since TEXT NOT NULL DEFAULT '',
    candidate TEXT NOT NULL,
    PRIMARY KEY (dataset, id)
);

-- Tasks and versions are named by their content, and never change.
CREATE TABLE tasks (
    hash TEXT PRIMARY KEY,
    task TEXT NOT NULL
);

CREATE TABLE dataset_versions (
    dataset TEXT NOT NULL REFERENCES datasets (name),
    version TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    members TEXT NOT NULL,
    PRIMARY KEY (dataset, version)
);

-- Keyed by the content of task and submission, so a run's name has no say in what is reused.
CREATE TABLE gradings (
    content TEXT PRIMARY KEY,
    grading TEXT NOT NULL
);

CREATE TABLE experiments (
    name TEXT PRIMARY KEY,
    recorded_at BIGINT NOT NULL,
    experiment TEXT NOT NULL
);

CREATE TABLE ledger (
    experiment TEXT NOT NULL REFERENCES experiments (name),
    task TEXT NOT NULL,
    repeat_number BIGINT NOT NULL,
    -- These two are copied from the entry.
    repository TEXT NOT NULL DEFAULT '',
    outcome TEXT NOT NULL DEFAULT '',
    entry TEXT NOT NULL,
    PRIMARY KEY (experiment, task, repeat_number)
);
