{{- $namespace := include "agent-fix.sandboxes" . }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels: {{- include "agent-fix.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
---
# Nothing comes in or goes out. Commands, files and set-up's downloads all travel through the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: {{ $namespace }}
  labels: {{- include "agent-fix.labels" . | nindent 4 }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# Canaries run no repository's code. They reach each other, and then show that a sandbox cannot reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: canaries
  namespace: {{ $namespace }}
  labels: {{- include "agent-fix.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: { agent-fix/role: canary }
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: {} }]
      ports: [{ port: 7654 }]
  egress:
    - to: [{ podSelector: {} }]
      ports: [{ port: 7654 }]
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sandboxes
  namespace: {{ $namespace }}
  labels: {{- include "agent-fix.labels" . | nindent 4 }}
spec:
  hard:
    pods: {{ .Values.sandboxes.maxPods | int | quote }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "agent-fix.labels" . | nindent 4 }}
---
# All that agent-fix may do in the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: run-sandboxes
  namespace: {{ $namespace }}
  labels: {{- include "agent-fix.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  # A WebSocket begins with GET.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: run-sandboxes
  namespace: {{ $namespace }}
  labels: {{- include "agent-fix.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: run-sandboxes }
subjects:
  - { kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }} }
