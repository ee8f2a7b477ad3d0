rule_files: [../../../../examples/alerts.yml]
tests:
  - name: a job that leaks into its limit
    interval: 1m
    input_series:
      - {series: 'whymem_finding_bytes{instance="a",cause="python-retained"}', values: 1073741824x30}
      - {series: 'whymem_limit_left_seconds{instance="a",limit="cgroup"}', values: 1800-60x30}
      - {series: 'whymem_limit_used_bytes{instance="a",limit="cgroup"}', values: 95x30}
      - {series: 'whymem_limit_bytes{instance="a",limit="cgroup"}', values: 100x30}
      - {series: 'whymem_gpu_left_seconds{instance="a",gpu="gpu0"}', values: 120x30}
      - {series: 'whymem_recorded_time_seconds{instance="a"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: JobMemoryProblem}
      - eval_time: 20m
        alertname: JobMemoryProblem
        exp_alerts:
          - exp_labels: {instance: a, cause: python-retained, severity: warning}
            exp_annotations:
              summary: a has 1GiB of python-retained
              description: "whymem_finding_info has the line and the holder. See: whymem explain python-retained"
      - eval_time: 20m
        alertname: JobWillMeetMemoryLimit
        exp_alerts:
          - exp_labels: {instance: a, limit: cgroup, severity: critical}
            exp_annotations: {summary: a meets its cgroup limit in 10m 0s}
      - eval_time: 20m
        alertname: JobNearMemoryLimit
        exp_alerts:
          - exp_labels: {instance: a, limit: cgroup, severity: warning}
            exp_annotations: {summary: a takes 95% of its cgroup limit}
      - eval_time: 20m
        alertname: JobWillFillGPU
        exp_alerts:
          - exp_labels: {instance: a, gpu: gpu0, severity: critical}
            exp_annotations: {summary: a fills gpu0 in 2m 0s}
      - eval_time: 20m
        alertname: WhymemStoppedRecording
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: The figures of a are old; its disk may be full}

  - name: a job that only reads mapped files
    interval: 1m
    input_series:
      - {series: 'whymem_finding_bytes{instance="b",cause="file-cache"}', values: 1073741824x30}
      - {series: 'whymem_limit_used_bytes{instance="b",limit="cgroup"}', values: 50x30}
      - {series: 'whymem_limit_bytes{instance="b",limit="cgroup"}', values: 100x30}
      - {series: 'whymem_recorded_time_seconds{instance="b"}', values: 0+60x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: JobMemoryProblem}
      - {eval_time: 20m, alertname: JobNearMemoryLimit}
      - {eval_time: 20m, alertname: WhymemStoppedRecording}
