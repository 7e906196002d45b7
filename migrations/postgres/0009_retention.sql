CREATE INDEX jobs_finished ON jobs (due_at) WHERE state IN ('done', 'failed');

-- Fixes whose traces are gone. One that has been saved again since may have new ones.
CREATE TABLE expired_traces (
    fix BIGINT PRIMARY KEY REFERENCES fixes (id),
    saved_at BIGINT NOT NULL
);
