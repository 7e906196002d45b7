-- Keyed by a hash of the cookie, so a copy of the database signs nobody in.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    session TEXT NOT NULL
);
