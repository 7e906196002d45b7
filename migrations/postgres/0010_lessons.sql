-- No row is ever removed, so the number in an old comment never comes to mean another lesson.
CREATE TABLE lessons (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repository BIGINT NOT NULL,
    state TEXT NOT NULL,
    since BIGINT NOT NULL,
    -- Empty until a person has decided.
    decided_by TEXT NOT NULL,
    words TEXT NOT NULL,
    written_at BIGINT NOT NULL,
    origin TEXT NOT NULL
);
CREATE INDEX lessons_by_repository ON lessons (repository, id);
CREATE INDEX lessons_by_state ON lessons (state, repository, since);

-- A hash of each remark that the model has read for lessons, so that none is paid for twice.
CREATE TABLE lesson_sources (
    fix BIGINT NOT NULL REFERENCES fixes (id),
    remark TEXT NOT NULL,
    PRIMARY KEY (fix, remark)
);
