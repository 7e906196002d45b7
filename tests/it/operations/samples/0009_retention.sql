INSERT INTO expired_traces (fix, saved_at) VALUES (1, 5);
INSERT INTO jobs (queue, once_key, state, tries, due_at, payload) VALUES ('quick', 'delivery old', 'expired', 1, 0, '');
