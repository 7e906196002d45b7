image:
  # Required: where you pushed the image of deploy/Dockerfile, or where the release workflow did.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  # Sandbox pods pull the image too, so each must exist in their namespace as well.
  pullSecrets: []

# Required: the name of a Secret in the release's namespace. Its keys are
#   private-key.pem                                      the App's key
#   AGENT_FIX_APP_ID, AGENT_FIX_DATABASE_URL             the latter starts with postgres://
#   ANTHROPIC_API_KEY or OPENAI_API_KEY
#   AGENT_FIX_WEBHOOK_SECRET, AGENT_FIX_CLIENT_SECRET    optional, like any other variable
# Every key is also a file in /run/secrets/agent-fix, for a private registry's token_file.
secret: ""

# agent-fix.toml, as YAML. Logs are JSON unless log_format says otherwise.
# The chart sets sandboxes.runner_image and sandboxes.kubernetes.namespace.
settings: {}
#  public_url: https://agent-fix.example.com
#  attempts_at_once: 4
#  sandboxes:
#    kubernetes: { runtime_class: gvisor }

# Files to put beside it, such as an agent file and its prompt.
files: {}

# Servers take webhooks and serve the dashboard. Like workers, they also run jobs.
server:
  replicas: 2
  resources: &resources
    requests: { cpu: 250m, memory: 512Mi, ephemeral-storage: 2Gi }
    limits: { memory: 2Gi }
worker:
  replicas: 0
  resources: *resources

# For each pod's mirrors and warm environments, which keep 20 GiB each by default. A pod that passes it is replaced.
cacheSize: 64Gi
# At least settings.shutdown_seconds and 15 more.
terminationGracePeriodSeconds: 60
nodeSelector: {}
tolerations: []

sandboxes:
  # The chart creates it; by default it is the release's name and "-sandboxes". Whoever may create pods in a
  # namespace can read its Secrets, so this is never the release's own.
  namespace: ""
  # An attempt holds one, and up to four more during a verdict. Leave five for each attempt that can run at once.
  maxPods: 200

networkPolicy:
  # Peers that may reach port 3000, such as the ingress controller's and Prometheus's namespaces. Empty is anyone.
  from: []
  # The TCP ports that servers and workers may reach, beside DNS: HTTPS, PostgreSQL and the API server.
  egressPorts: [443, 5432, 6443]

ingress:
  # Empty makes no Ingress.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# A PodMonitor, and alerts.yml as a PrometheusRule, for the Prometheus operator.
monitoring:
  enabled: false
  labels: {}
