apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "npu-trace.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "npu-trace.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "npu-trace.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ toJson .Values.config | sha256sum }}
        # A runtime's default profile forbids looking at processes outside the container.
        container.apparmor.security.beta.kubernetes.io/npu-trace: unconfined
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: npu-trace
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - daemon
            - --config=/etc/npu-trace/daemon.toml
            - --listen=0.0.0.0:{{ .Values.port }}
            {{- if .Values.incidents.enabled }}
            - --incident-dir=/var/lib/npu-trace
            {{- end }}
          ports:
            - { name: metrics, containerPort: {{ .Values.port }} }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
            seLinuxOptions: { type: spc_t }
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, SYS_RESOURCE, SYS_NICE]
          volumeMounts:
            - { name: config, mountPath: /etc/npu-trace, readOnly: true }
            # Only the names of its links are read. They point outside the mount.
            - { name: container-logs, mountPath: /var/log/containers, readOnly: true }
            {{- if .Values.incidents.enabled }}
            - { name: incidents, mountPath: /var/lib/npu-trace }
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ .Release.Name }} }
        - name: container-logs
          hostPath: { path: /var/log/containers }
        {{- if .Values.incidents.enabled }}
        - name: incidents
          hostPath: { path: {{ .Values.incidents.hostPath | quote }}, type: DirectoryOrCreate }
        {{- end }}
