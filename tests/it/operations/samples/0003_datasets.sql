INSERT INTO datasets (name, created_at) VALUES ('outcomes', 1767225600000);
INSERT INTO dataset_repositories (dataset, name, location) VALUES ('outcomes', 'acme/widgets', '{}');
INSERT INTO dataset_entries (dataset, id, entry, candidate) VALUES ('outcomes', 'acme__widgets-1', '{}', '{}');
INSERT INTO tasks (hash, task) VALUES ('0123', '{}');
INSERT INTO dataset_versions (dataset, version, created_at, members) VALUES ('outcomes', '1e5', 1767225600000, '[]');
INSERT INTO gradings (content, grading) VALUES ('4567', '{}');
INSERT INTO experiments (name, recorded_at, experiment) VALUES ('baseline', 1767225600000, '{}');
INSERT INTO ledger (experiment, task, repeat_number, entry) VALUES ('baseline', 'acme__widgets-1', 1, '{}');
