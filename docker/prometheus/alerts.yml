groups:
  - name: oncesink
    rules:
      - alert: OncesinkWorkerDown
        expr: up{job="oncesink"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer; other workers take over its partitions."

      - alert: OncesinkConnectorFailed
        expr: max by (connector) (oncesink_connector_state{state="failed"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.connector }} has stopped; its status names the cause and the command that goes on."

      - alert: OncesinkConnectorRetrying
        expr: max by (connector) (oncesink_connector_state{state="retrying"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} is waiting out an outage."

      - alert: OncesinkConnectorNotReading
        expr: max by (connector) (oncesink_connector_state{state=~"running|retrying|failed"}) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "No worker reads for {{ $labels.connector }}: it is paused, or still starting."

      - alert: OncesinkLagging
        expr: max by (connector) (oncesink_lag_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} is {{ $value | humanizeDuration }} behind."

      - alert: OncesinkDeadLetters
        expr: sum by (connector) (increase(oncesink_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} has rejected records; see oncesink dead-letters list."

      - alert: OncesinkDeadLettersWaiting
        expr: max by (connector) (oncesink_dead_letters_waiting) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} has {{ $value }} dead letters; replay, mend or purge them."

      - alert: OncesinkFencedOften
        expr: sum by (connector) (increase(oncesink_fences_total[15m])) > 20
        labels: {severity: warning}
        annotations:
          summary: "Workers keep fencing each other on {{ $labels.connector }}; do two groups share its ledger?"
