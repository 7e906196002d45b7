# For `promtool test rules`. Each series has one value a minute.
rule_files: [../alerts.yml]

tests:
  - name: a busy day with blips, on two processes, is quiet
    interval: 1m
    input_series:
      - { series: 'up{job="agent-fix", instance="a"}', values: 1+0x60 }
      - { series: 'up{job="agent-fix", instance="b"}', values: 0+0x60 }
      - { series: agent_fix_database_up, values: 1+0x36 0 0 0 1+0x20 }
      - { series: 'agent_fix_webhooks_total{status="202"}', values: 0+10x60 }
      - { series: 'agent_fix_webhooks_total{status="401"}', values: 0+1x60 }
      - { series: 'agent_fix_webhooks_total{status="503"}', values: 0+0x27 3+0x32 }
      - { series: 'agent_fix_oldest_due_job_seconds{queue="quick"}', values: 2+0x60 }
      - { series: 'agent_fix_oldest_due_job_seconds{queue="slow"}', values: 1800+0x60 }
      - { series: 'agent_fix_oldest_due_job_seconds{queue="trial"}', values: 90000+0x60 }
      - { series: 'agent_fix_job_tries_total{queue="quick", outcome="done"}', values: 0+100x60 }
      - { series: 'agent_fix_job_tries_total{queue="quick", outcome="retried"}', values: 0+5x60 }
      - { series: 'agent_fix_jobs_failed_last_hour{instance="a"}', values: 3+0x60 }
      - { series: 'agent_fix_jobs_failed_last_hour{instance="b"}', values: 3+0x60 }
      - { series: 'agent_fix_spent_today_usd{instance="a"}', values: 30+0x60 }
      - { series: 'agent_fix_spent_today_usd{instance="b"}', values: 30+0x60 }
      - { series: agent_fix_daily_budget_usd, values: 50+0x60 }
      - { series: agent_fix_alarms, values: 0+0x60 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: [] }

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="agent-fix"}', values: 0+0x60 }
      - { series: agent_fix_database_up, values: 0+0x60 }
      - { series: 'agent_fix_webhooks_total{status="202"}', values: 7+0x60 }
      - { series: 'agent_fix_webhooks_total{status="401"}', values: 0+1x60 }
      - { series: 'agent_fix_webhooks_total{status="503"}', values: 0+1x60 }
      - { series: 'agent_fix_oldest_due_job_seconds{queue="quick"}', values: 0+60x60 }
      - { series: 'agent_fix_oldest_due_job_seconds{queue="slow"}', values: 7000+60x60 }
      - { series: 'agent_fix_job_tries_total{queue="quick", outcome="done"}', values: 0+4x60 }
      - { series: 'agent_fix_job_tries_total{queue="quick", outcome="retried"}', values: 0+2x60 }
      - { series: agent_fix_jobs_failed_last_hour, values: 5+0x60 }
      - { series: agent_fix_spent_today_usd, values: 46+0x60 }
      - { series: agent_fix_daily_budget_usd, values: 50+0x60 }
      - { series: agent_fix_alarms, values: 1+0x60 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples: [{ labels: "{}", value: 10 }]
