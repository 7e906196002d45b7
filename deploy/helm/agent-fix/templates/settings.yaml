{{- $kubernetes := dict "namespace" (include "agent-fix.sandboxes" .) }}
{{- $own := dict "sandboxes" (dict "runner_image" (include "agent-fix.image" .) "kubernetes" $kubernetes) }}
{{- $defaults := dict "log_format" "json" "sandboxes" (dict "kubernetes" (dict "image_pull_secrets" .Values.image.pullSecrets)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "agent-fix.labels" . | nindent 4 }}
data:
  agent-fix.toml: |
    {{- range $key, $value := mergeOverwrite $defaults (deepCopy .Values.settings) $own }}
    {{ $key }} = {{ include "agent-fix.toml" $value }}
    {{- end }}
  {{- range $name, $content := .Values.files }}
  {{ toJson $name }}: {{ toJson $content }}
  {{- end }}
