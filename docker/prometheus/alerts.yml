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

      # Retries that each end soon never keep the connector in the state "retrying".
      - alert: OncesinkRetryingOften
        expr: >-
          sum by (connector) (increase(oncesink_retries_total[15m])) > 20
          unless max by (connector) (oncesink_connector_state{state="retrying"}) == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} keeps losing Kafka or its sink for a moment."

      # The age of a record comes from its producer's clock, so OncesinkLagging may miss this.
      - alert: OncesinkNotCommitting
        expr: >-
          sum by (connector) (
            oncesink_lag_records > 0
            and time() - oncesink_last_commit_timestamp_seconds > 300
            and ignoring (state) oncesink_connector_state{state="running"} == 1
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} runs and has {{ $value }} records to read, but commits none."

      - alert: OncesinkSlowCommits
        expr: histogram_quantile(0.5, sum by (connector, le) (rate(oncesink_commit_duration_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most commits of {{ $labels.connector }} take over 10 s."

      - alert: OncesinkReplayRejected
        expr: sum by (connector) (increase(oncesink_replayed_letters_total{outcome="rejected"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Replayed dead letters of {{ $labels.connector }} were rejected again."

      - alert: OncesinkDeadLettersExpired
        expr: sum by (connector) (increase(oncesink_dead_letters_expired_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: "errors.retention has purged dead letters of {{ $labels.connector }} that were never delivered."

      - alert: OncesinkIdsLoadingSlowly
        expr: min by (connector, instance) (oncesink_window_load_ratio) < 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has loaded only {{ $value | humanizePercentage }} of the IDs of {{ $labels.connector }}."

      - alert: OncesinkIdsOnDisk
        expr: max by (connector) (oncesink_window_disk_bytes > 0 and oncesink_window_disk_bytes offset 1h == 0)
        labels: {severity: info}
        annotations:
          summary: "The IDs of {{ $labels.connector }} have outgrown dedup.max_memory, and now also take disk."

      - alert: OncesinkIdMergesBehind
        expr: max by (connector, instance) (oncesink_window_disk_runs) > 7
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} cannot keep up with the IDs of {{ $labels.connector }}."

      - alert: OncesinkSinkPushesBack
        expr: sum by (connector) (rate(oncesink_sink_events_total{event=~"deferral|split"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "OpenSearch keeps putting off or turning away the requests of {{ $labels.connector }}."

      - alert: OncesinkSinkRefusesOften
        expr: sum by (connector) (increase(oncesink_sink_events_total{event="refusal"}[15m])) > 100
        labels: {severity: warning}
        annotations:
          summary: "ClickHouse refuses many rows of {{ $labels.connector }}, and each costs an insert."

      - alert: OncesinkSinkRepeatsOften
        expr: sum by (connector) (increase(oncesink_sink_events_total{event="repeat"}[1h])) > 20
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} often has to send a batch again."

      - alert: OncesinkWritesConflict
        expr: >-
          sum by (connector) (rate(oncesink_sink_events_total{event="conflict"}[10m]))
          / sum by (connector) (rate(oncesink_records_total{outcome="written"}[10m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Most records of {{ $labels.connector }} leave their document as it was."

      - alert: OncesinkMixedVersions
        expr: count by (job) (count by (job, version) (oncesink_build_info)) > 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Workers of {{ $value }} releases have run side by side for a day."
