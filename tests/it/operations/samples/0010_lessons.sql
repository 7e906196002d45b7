INSERT INTO lessons (repository, state, since, decided_by, words, written_at, origin) VALUES
    (7, 'accepted', 1767225700000, 'maintainer', 'Don''t round `Décimal`s.', 1767225700000,
        '{"repository":"acme/widgets","fix":1,"issue":1,"title":"Sums","pull":2,"commits":["cc"],"batch":"ab","proposed":"Keep decimals.","reason":"It was reverted."}'),
    (7, 'proposed', 1767225600000, '', 'Add a line to the changelog.', 1767225600000,
        '{"repository":"acme/widgets","fix":1,"issue":1,"title":"Sums","pull":2,"commits":[],"batch":"ab","proposed":"Add a line to the changelog.","reason":""}');

INSERT INTO lesson_sources (fix, remark) VALUES (1, '0123'), (1, '4567');
