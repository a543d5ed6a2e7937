groups:
  - name: npu-trace
    rules:
      # Hosts sample at different ratios. Each one's buckets are weighted by its estimated calls.
      - record: api:npu_trace_api_duration_seconds_bucket:rate5m
        expr: |
          sum by (api, le) (
            rate(npu_trace_api_duration_seconds_bucket[5m])
            * ignoring (le) group_left ()
            (rate(npu_trace_api_calls_total[5m]) / clamp_min(rate(npu_trace_api_duration_seconds_count[5m]), 1e-9))
          )
      - record: api:npu_trace_api_duration_seconds:p99
        expr: histogram_quantile(0.99, api:npu_trace_api_duration_seconds_bucket:rate5m)
      - record: api:npu_trace_api_calls:rate5m
        expr: sum by (api) (rate(npu_trace_api_calls_total[5m]))
      - record: rank:npu_trace_collective_sequence:behind
        expr: |
          max by (communicator) (npu_trace_collective_sequence{communicator!=""})
          - on (communicator) group_right npu_trace_collective_sequence

      - alert: NpuTraceLatencyRegression
        expr: |
          api:npu_trace_api_duration_seconds:p99
            > 2 * quantile_over_time(0.9, api:npu_trace_api_duration_seconds:p99[6h] offset 1h)
          and api:npu_trace_api_calls:rate5m > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The 99th percentile of {{ $labels.api }} has more than doubled"

      - alert: NpuTraceErrorBurst
        expr: |
          increase(npu_trace_api_errors_total[5m]) > 10
          and rate(npu_trace_api_errors_total[5m]) > 0.01 * rate(npu_trace_api_duration_seconds_count[5m])
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.api }} keeps failing on {{ $labels.instance }}"

      # A pool that grows once, in a step, is no leak. Nor is a job that replaces blocks from before
      # the daemon found it: their sizes are unknown, so only the new ones show in the gauge.
      - alert: NpuTraceMemoryGrowth
        expr: |
          delta(npu_trace_memory_live_bytes{kind="device"}[1h]) > 2^30
          and min_over_time(delta(npu_trace_memory_live_bytes{kind="device"}[10m])[1h:10m]) > 0
          unless ignoring (logical_device) increase(npu_trace_memory_unknown_frees_total{kind="device"}[1h]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Device memory of {{ $labels.process }} on {{ $labels.instance }} grows steadily"

      - alert: NpuTraceCallStuck
        expr: npu_trace_oldest_call_seconds > 300
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.process }} on {{ $labels.instance }} has been in one call for minutes"

      # Hosts are scraped at different moments, so a rank that moves is never called behind.
      - alert: NpuTraceRankBehind
        expr: |
          rank:npu_trace_collective_sequence:behind > 0
          and changes(npu_trace_collective_sequence[2m]) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Rank {{ $labels.communicator_rank }} on {{ $labels.instance }} has stopped {{ $value }} collectives behind"

      - alert: NpuTraceOverBudget
        expr: npu_trace_overhead_ratio > on (job, instance) group_left npu_trace_budget_ratio
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Tracing costs {{ $labels.process }} on {{ $labels.instance }} more than its budget"
