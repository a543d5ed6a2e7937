image:
  # Build it with deploy/Dockerfile, and push it to your own registry.
  repository: localhost/npu-trace
  tag: "" # The chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

port: 9464

# The keys of `npu-trace daemon --help`.
config:
  budget: "1%"

incidents:
  enabled: false
  hostPath: /var/lib/npu-trace

# Needs the Prometheus operator.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}

resources:
  # No CPU limit: a throttled daemon would close its windows late.
  requests: { cpu: 20m, memory: 192Mi }
  limits: { memory: 1Gi }

nodeSelector: {}
# Accelerator nodes are usually tainted.
tolerations:
  - { operator: Exists, effect: NoSchedule }
