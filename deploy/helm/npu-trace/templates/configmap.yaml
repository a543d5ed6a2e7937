apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "npu-trace.labels" . | nindent 4 }}
data:
  daemon.toml: |
    {{- range $key, $value := .Values.config }}
    {{ $key }} = {{ toJson $value }}
    {{- end }}
