INSERT INTO sampled_attempts (attempt, judge_passes) VALUES ('a-1', 1);
INSERT INTO ratings (attempt, rater, passes, note, rated_at) VALUES ('a-1', '', 0, 'two
lines', 1767225600000);
