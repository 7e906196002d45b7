INSERT INTO releases (number, entry) VALUES (0, '{}'), (1, '{}');
INSERT INTO trials (id, agent_version, micro_usd, entry) VALUES ('89ab', 'v1', 40000, '{}');
INSERT INTO holdout_uses (dataset, agent_version) VALUES ('outcomes', 'v1');
-- This table has no key, so equal rows must both survive.
INSERT INTO gates (candidate, recorded_at, entry) VALUES ('v1', 1767225600000, '{}'), ('v1', 1767225600000, '{}');
INSERT INTO live_scores (agent_version, measure, fix, score, recorded_at) VALUES ('v1', 'cost', 1, 1.25, 1767225600000);
INSERT INTO alarms (agent_version, measure, recorded_at, entry) VALUES ('v1', 'cost', 1767225600000, '{}');
