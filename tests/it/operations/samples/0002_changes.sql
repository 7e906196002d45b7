INSERT INTO changes (
    fix, repository, repository_name, author, agent_version, pull, title, head_commit, base_commit, merge_commit,
    micro_usd, labeled_at, opened_at, green_at, merged_at, closed_at, saved_at, scanned_tip, scanned_at, reverted_at,
    followed_up_at
) VALUES
    (NULL, 7, 'acme/widgets', 'maintainer', '', 9, '007', NULL, NULL, NULL, 0, NULL, 1, NULL, NULL, 2, 3, NULL, NULL, NULL, NULL),
    (1, 7, 'acme/widgets', '', 'v1', 2, 'Add up', 'aa', 'bb', 'cc', 1250000, 1, 2, 3, 4, NULL, 5, 'dd', 6, 7, 8);

INSERT INTO change_signals (change, kind, commit_id, actor, happened_at, evidence, share) VALUES
    (2, 'revert', 'dd', 'maintainer', 7, 'it names the commit', NULL),
    (2, 'partial_revert', 'ee', '', 8, 'some lines are back', 0.30000000000000004),
    (2, 'follow_up', 'ff', '', 8, 'the same lines', 1);
