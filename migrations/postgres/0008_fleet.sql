-- So that `/metrics` counts recent failures without reading every finished job.
CREATE INDEX jobs_failed ON jobs (due_at) WHERE state = 'failed';

-- SQLite's function, so that one statement reads the database's clock on both.
CREATE FUNCTION unixepoch(modifier TEXT) RETURNS NUMERIC LANGUAGE SQL STABLE
    AS 'SELECT trunc(CAST(EXTRACT(EPOCH FROM statement_timestamp()) AS NUMERIC), 3)';
