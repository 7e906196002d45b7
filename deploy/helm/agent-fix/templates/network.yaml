apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "agent-fix.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "agent-fix.labels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 3000 }]
      {{- with .Values.networkPolicy.from }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53 }
        {{- range .Values.networkPolicy.egressPorts }}
        - { port: {{ . }} }
        {{- end }}
