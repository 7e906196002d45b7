INSERT INTO jobs (queue, once_key, lane, state, tries, due_at, error, payload) VALUES
    ('trial', 'trial 00c0ffee00c0ffee', 'trial 89ab', 'failed', 6, 1767225900000, 'interrupted', '{}');
