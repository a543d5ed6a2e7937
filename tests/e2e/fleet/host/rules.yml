# For `promtool test rules`: the alerts that need hours of history, each with a series that must stay quiet.
rule_files: [../../../../deploy/prometheus/rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'npu_trace_memory_live_bytes{kind="device",process="leak"}', values: 0+50000000x180 }
      - { series: 'npu_trace_memory_live_bytes{kind="device",process="pool"}', values: 0x130 9000000000x50 }
      - { series: 'npu_trace_memory_unknown_frees_total{kind="device",process="leak"}', values: 0+1x5 5x174 }
      - { series: 'npu_trace_memory_live_bytes{kind="device",logical_device="0",process="rotating"}', values: 0+50000000x180 }
      - { series: 'npu_trace_memory_unknown_frees_total{kind="device",process="rotating"}', values: 0+1x180 }
      - { series: 'npu_trace_oldest_call_seconds{process="hung"}', values: 0+60x180 }
      - { series: 'npu_trace_oldest_call_seconds{process="slow"}', values: 20x180 }
      - { series: 'npu_trace_api_errors_total{api="failing"}', values: 0x170 100+100x10 }
      - { series: 'npu_trace_api_errors_total{api="steady"}', values: 0+3x180 }
      - { series: 'npu_trace_api_calls_total{api="failing"}', values: 0+1000x180 }
      - { series: 'npu_trace_api_calls_total{api="steady"}', values: 0+1000x180 }
      - { series: 'npu_trace_api_duration_seconds_count{api="failing"}', values: 0+1000x180 }
      - { series: 'npu_trace_api_duration_seconds_count{api="steady"}', values: 0+1000x180 }
      - { series: 'npu_trace_api_duration_seconds_bucket{api="failing",le="0.001"}', values: 0+1000x150 150000x30 }
      - { series: 'npu_trace_api_duration_seconds_bucket{api="failing",le="0.01"}', values: 0+1000x180 }
      - { series: 'npu_trace_api_duration_seconds_bucket{api="failing",le="+Inf"}', values: 0+1000x180 }
      - { series: 'npu_trace_api_duration_seconds_bucket{api="steady",le="0.001"}', values: 0+1000x180 }
      - { series: 'npu_trace_api_duration_seconds_bucket{api="steady",le="+Inf"}', values: 0+1000x180 }
      - { series: 'npu_trace_collective_sequence{communicator="a",rank="0"}', values: 50+100x180 }
      - { series: 'npu_trace_collective_sequence{communicator="a",rank="1"}', values: 0+100x180 }
      - { series: 'npu_trace_collective_sequence{communicator="b",rank="2"}', values: 9x180 }
      - { series: 'npu_trace_collective_sequence{communicator="b",rank="3"}', values: 8x180 }
      - { series: 'npu_trace_overhead_ratio{process="dear"}', values: 0.02x180 }
      - { series: 'npu_trace_overhead_ratio{process="cheap"}', values: 0.006x180 }
      - { series: npu_trace_budget_ratio, values: 0.01x180 }
    promql_expr_test:
      - expr: count by (alertname, api, process, rank) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - { labels: '{alertname="NpuTraceMemoryGrowth",process="leak"}', value: 1 }
          - { labels: '{alertname="NpuTraceCallStuck",process="hung"}', value: 1 }
          - { labels: '{alertname="NpuTraceErrorBurst",api="failing"}', value: 1 }
          - { labels: '{alertname="NpuTraceLatencyRegression",api="failing"}', value: 1 }
          - { labels: '{alertname="NpuTraceRankBehind",rank="3"}', value: 1 }
          - { labels: '{alertname="NpuTraceOverBudget",process="dear"}', value: 1 }
