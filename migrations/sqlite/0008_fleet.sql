-- So that `/metrics` counts recent failures without reading every finished job.
CREATE INDEX jobs_failed ON jobs (due_at) WHERE state = 'failed';
