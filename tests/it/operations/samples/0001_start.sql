INSERT INTO deliveries (id, event, received_at, payload) VALUES
    ('first', 'issues', 1767225600000, X'02000000207b7d'),
    ('second', 'ping', 1767225601000, X'02000000207b7d');

INSERT INTO jobs (queue, once_key, lane, state, tries, due_at, owner, turn, error, payload) VALUES
    ('quick', 'delivery first', 'issue 7 1', 'done', 1, 1767225600000, NULL, 0, NULL, '{"job":"reconcile"}'),
    ('slow', NULL, 'step 2', 'running', 2, 1767225700000, 7, 3, 'it''s "gone"', '{"job":"follow","fix":2}'),
    ('quick', NULL, NULL, 'waiting', 0, 9223372036854775807, NULL, 0, NULL, '{"job":"reconcile"}'),
    ('quick', NULL, NULL, 'failed', 16, 1767225800000, NULL, 0, '', '{"job":"reconcile"}');

INSERT INTO fixes (repository, issue, active, stage, pull, data) VALUES
    (7, 1, 0, 'merged', 2, '{"key":"a"}'),
    (7, 3, 1, 'attempting', NULL, '{"key":"b"}');

INSERT INTO attempts (id, started_at, start, outcome, held_diff, patch) VALUES
    ('b-1', 1767225700000, '{}', NULL, NULL, NULL),
    ('a-1', 1767225600000, '{}', '{"stop":"finished"}', '+x', X'00ff0d0a5c27'),
    ('a-2', 1767225650000, '{}', '{"stop":"gave_up"}', NULL, X'');

INSERT INTO trace_entries (attempt, position, entry) VALUES
    ('a-1', 0, '{"text":"naïve 日本語 🦀 \u0000 $1"}'),
    ('a-1', 1, '{"text":"second"}');

INSERT INTO bookmarks (name, moment) VALUES ('deliveries', 1767225600000);

INSERT INTO spending (scope, micro_usd) VALUES ('fix a', 1250000), ('all on 2026-01-01', 0);
