INSERT INTO poller (one, holder, held_until, since) VALUES (1, '00c0ffee00c0ffee', 1767225615000, 1767225000000);
INSERT INTO polled (repository, since) VALUES (7, 1767225000000);
INSERT INTO accounts (login, id) VALUES ('acme', 42);
