# Every optional part of the chart, switched on.
image: { repository: registry.example.com/agent-fix, pullSecrets: [registry] }
secret: agent-fix
settings:
  attempts_at_once: 4
  usd_per_day: 2500.5
  operators: [octocat]
  sandboxes:
    cache_megabytes: 2000000
    registries: [{ url: "https://npm.example.com", token_file: /run/secrets/agent-fix/npm, variable: npm_config_registry }]
    kubernetes: { node_selector: { example.com/pool: sandboxes } }
files:
  prompt.md: |
    Say "why".
worker: { replicas: 3 }
networkPolicy:
  from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: ingress } } }]
ingress: { host: agent-fix.example.com, className: nginx, tlsSecret: tls }
monitoring: { enabled: true, labels: { release: prometheus } }
