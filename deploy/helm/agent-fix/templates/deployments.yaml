{{- $secret := required "set secret to the name of the Secret that values.yaml describes" .Values.secret }}
{{- range $component, $command := dict "server" "serve" "worker" "worker" }}
{{- $own := get $.Values $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $component }}
  labels: {{- include "agent-fix.labels" $ | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{- include "agent-fix.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels: {{- include "agent-fix.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
      annotations:
        checksum/settings: {{ include (print $.Template.BasePath "/settings.yaml") $ | sha256sum }}
    spec:
      serviceAccountName: {{ $.Release.Name }}
      # A Service called agent-fix would otherwise set variables that start with AGENT_FIX_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ $.Values.terminationGracePeriodSeconds }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "agent-fix.labels" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $component }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: agent-fix
          image: {{ include "agent-fix.image" $ | quote }}
          args: [{{ $command }}]
          envFrom:
            - secretRef: { name: {{ $secret | quote }} }
          env:
            - { name: AGENT_FIX_SANDBOX, value: kubernetes }
            - { name: AGENT_FIX_WORKER_LISTEN, value: "0.0.0.0:3000" }
            - { name: AGENT_FIX_PRIVATE_KEY_FILE, value: /run/secrets/agent-fix/private-key.pem }
            {{- /* Named, so that no pod starts without them and keeps its data where a restart would lose it. */}}
            {{- range list "AGENT_FIX_DATABASE_URL" "AGENT_FIX_APP_ID" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: { name: {{ $secret | quote }}, key: {{ . }} }
            {{- end }}
          ports:
            - { name: http, containerPort: 3000 }
          # A migration of a large database may take a while.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if eq $component "server" }}
          # Requests keep coming until the Service has noticed that the pod is going.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          {{- end }}
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/agent-fix, readOnly: true }
            - { name: secret, mountPath: /run/secrets/agent-fix, readOnly: true }
            - { name: cache, mountPath: /var/lib/agent-fix }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: settings
          configMap: { name: {{ $.Release.Name }} }
        - name: secret
          secret: { secretName: {{ $secret | quote }}, defaultMode: 0440 }
        - name: cache
          emptyDir: { sizeLimit: {{ $.Values.cacheSize }} }
        - name: tmp
          emptyDir: {}
{{- end }}
