# Example alerts on `slotgpu usage --prometheus`. Name this file under rule_files in prometheus.yml.
groups:
  - name: slotgpu
    rules:
      # A job inside another has a `parent` label, and its work shows in the outer job too.
      - alert: SlotgpuIdleGpu
        expr: >
          rate(slotgpu_job_gpu_seconds_total{parent=""}[15m])
          < 0.05 * slotgpu_job_gpu_share_ratio
        for: 45m
        labels:
          severity: warning
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} holds {{ $labels.gpu }} and hardly uses it"

      - alert: SlotgpuJobAtMemoryCap
        expr: slotgpu_job_gpu_memory_bytes > 0.95 * slotgpu_job_gpu_memory_limit_bytes
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} is at its memory cap on {{ $labels.gpu }}"

      - alert: SlotgpuAllocationsRefused
        expr: increase(slotgpu_job_refused_allocations_total{parent=""}[10m]) > 0
        labels:
          severity: info
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} was refused GPU memory"

      - alert: SlotgpuGpuLost
        expr: slotgpu_gpu_lost == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has lost the GPU {{ $labels.gpu }}; run `slotgpu doctor` there"

      - alert: SlotgpuNodeUnhealthy
        expr: slotgpu_node_healthy == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot confine or record GPU jobs; run `slotgpu doctor` there"

      - alert: SlotgpuMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?slotgpu.prom"} > 600
        labels:
          severity: warning
        annotations:
          summary: "slotgpu's metrics on {{ $labels.instance }} are no longer renewed"
