INSERT INTO sessions (id, expires_at, session) VALUES ('cdef', 1767225600000, '{}');
