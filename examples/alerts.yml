# Prometheus alert rules for whymem's --metrics. Name this file under rule_files in prometheus.yml.
groups:
  - name: whymem
    rules:
      - alert: JobMemoryProblem
        # The pages of mapped files kill a job only where RSS is polled, and the next two rules cover that.
        expr: whymem_finding_bytes{cause!="file-cache"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of {{ $labels.cause }}"
          description: "whymem_finding_info has the line and the holder. See: whymem explain {{ $labels.cause }}"

      - alert: JobWillMeetMemoryLimit
        expr: whymem_limit_left_seconds < 3600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} meets its {{ $labels.limit }} limit in {{ $value | humanizeDuration }}"

      - alert: JobNearMemoryLimit
        expr: whymem_limit_used_bytes / whymem_limit_bytes > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} takes {{ $value | humanizePercentage }} of its {{ $labels.limit }} limit"

      - alert: JobWillFillGPU
        expr: whymem_gpu_left_seconds < 3600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} fills {{ $labels.gpu }} in {{ $value | humanizeDuration }}"

      - alert: WhymemStoppedRecording
        expr: time() - whymem_recorded_time_seconds > 300
        labels:
          severity: warning
        annotations:
          summary: "The figures of {{ $labels.instance }} are old; its disk may be full"
