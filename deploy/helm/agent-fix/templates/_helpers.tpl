{{- define "agent-fix.labels" -}}
app.kubernetes.io/name: agent-fix
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "agent-fix.image" -}}
{{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "agent-fix.sandboxes" -}}
{{- $namespace := .Values.sandboxes.namespace | default (printf "%s-sandboxes" .Release.Name) }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "sandboxes.namespace must not be the release's own, which holds the App's secrets" }}
{{- end }}
{{- $namespace }}
{{- end }}

{{/* A value as inline TOML. Helm's toToml writes every number from a values file as a float. */}}
{{- define "agent-fix.toml" -}}
{{- $parts := list }}
{{- if kindIs "map" . }}
{{- range $key, $value := . }}
{{- $parts = append $parts (printf "%s = %s" (toJson $key) (include "agent-fix.toml" $value)) }}
{{- end }}
{{- printf "{ %s }" (join ", " $parts) }}
{{- else if kindIs "slice" . }}
{{- range . }}
{{- $parts = append $parts (include "agent-fix.toml" .) }}
{{- end }}
{{- printf "[%s]" (join ", " $parts) }}
{{- else }}
{{- toJson . }}
{{- end }}
{{- end }}
