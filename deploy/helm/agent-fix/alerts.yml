# Prometheus rules for one installation, scraped under the job name "agent-fix".
# Every process reports the same figures from the database, hence `max`.
groups:
  - name: agent-fix
    rules:
      - alert: AgentFixDown
        expr: absent(up{job="agent-fix"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No agent-fix process answers. Missed webhooks can be fetched for three days.

      - alert: AgentFixDatabaseDown
        expr: min(agent_fix_database_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A process cannot read the database, so its work has stopped.

      - alert: AgentFixCannotStoreWebhooks
        expr: sum(increase(agent_fix_webhooks_total{status="503"}[15m])) > 0
        for: 20m
        labels: { severity: critical }
        annotations:
          summary: Webhooks are answered with 503. Check the database and its free disk.

      # Strangers send bad signatures too, so this needs the good ones to have stopped.
      - alert: AgentFixWebhookSecretMismatch
        expr: >-
          sum(increase(agent_fix_webhooks_total{status="401"}[30m])) > 5
          and sum(increase(agent_fix_webhooks_total{status="202"}[30m])) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Every webhook fails its signature. Give the App and the server the same secret.

      - alert: AgentFixRepliesAreLate
        expr: max(agent_fix_oldest_due_job_seconds{queue="quick"}) > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Comments and pushes wait for more than five minutes. Look for GitHub's rate limits in the log.

      - alert: AgentFixAttemptsAreLate
        expr: max(agent_fix_oldest_due_job_seconds{queue="slow"}) > 7200
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: An attempt has waited two hours for a slot. Add workers, or raise attempts_at_once.

      - alert: AgentFixJobsAreRetried
        expr: >-
          sum(increase(agent_fix_job_tries_total{outcome=~"retried|lost"}[15m])) > 10
          and sum(increase(agent_fix_job_tries_total{outcome=~"retried|lost"}[15m]))
          > sum(increase(agent_fix_job_tries_total[15m])) / 4
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: More than a quarter of all tries fail. The log says whether it is GitHub, the model or a sandbox.

      - alert: AgentFixJobsWereGivenUp
        expr: max(agent_fix_jobs_failed_last_hour) >= 5
        labels: { severity: warning }
        annotations:
          summary: Five or more jobs failed for good within an hour. The log gives each one's error.

      - alert: AgentFixBudgetIsNearlySpent
        expr: max(agent_fix_spent_today_usd) > 0.9 * min(agent_fix_daily_budget_usd)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Nine tenths of usd_per_day are spent. Once it cannot cover an attempt, Fixes wait for midnight UTC.

      - alert: AgentFixReleaseDoesWorse
        expr: max(agent_fix_alarms) > 0
        labels: { severity: warning }
        annotations:
          summary: The agent version in use has raised an alarm. See `agent-fix release list`.
