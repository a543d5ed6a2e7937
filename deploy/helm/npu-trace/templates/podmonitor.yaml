{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "npu-trace.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "npu-trace.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      # Keeps the pod, namespace and container of the traced process, not the daemon's.
      honorLabels: true
      relabelings:
        - { sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance }
{{- end }}
