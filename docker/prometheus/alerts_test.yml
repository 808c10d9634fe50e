# Run with: promtool test rules alerts_test.yml
# Each case lists all that fires: nothing at first, and then one alert.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: A worker is down, and another only restarts
    interval: 1m
    input_series:
      - {series: 'up{instance="w1", job="oncesink"}', values: 0x10}
      - {series: 'up{instance="w2", job="oncesink"}', values: 1 0 1x8}
    promql_expr_test:
      - expr: &firing count by (alertname, connector, instance) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="OncesinkWorkerDown", instance="w1"}', value: 1}]}

  - name: A connector has failed on one of its workers
    interval: 1m
    input_series:
      - {series: 'oncesink_connector_state{connector="a", instance="w1", state="failed"}', values: 0 1x10}
      - {series: 'oncesink_connector_state{connector="a", instance="w2", state="failed"}', values: 0x11}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="OncesinkConnectorFailed", connector="a"}', value: 1}]}

  - name: An outage lasts, which is not also reported as many short ones
    interval: 1m
    input_series:
      - {series: 'oncesink_connector_state{connector="a", instance="w1", state="retrying"}', values: 1x60}
      - {series: 'oncesink_retries_total{connector="a", instance="w1"}', values: 0+10x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 50m, exp_samples: [{labels: '{alertname="OncesinkConnectorRetrying", connector="a"}', value: 1}]}

  - name: A connector is paused everywhere, and another only on one worker
    interval: 1m
    input_series:
      - {series: 'oncesink_connector_state{connector="a", instance="w1", state="running"}', values: 0x40}
      - {series: 'oncesink_connector_state{connector="a", instance="w1", state="paused"}', values: 1x40}
      - {series: 'oncesink_connector_state{connector="b", instance="w1", state="running"}', values: 0x40}
      - {series: 'oncesink_connector_state{connector="b", instance="w2", state="running"}', values: 1x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - {expr: *firing, eval_time: 31m, exp_samples: [{labels: '{alertname="OncesinkConnectorNotReading", connector="a"}', value: 1}]}

  - name: One connector is far behind, and another by its linger
    interval: 1m
    input_series:
      - {series: 'oncesink_lag_seconds{connector="a", instance="w1"}', values: 400x20}
      - {series: 'oncesink_lag_seconds{connector="b", instance="w1"}', values: 60x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="OncesinkLagging", connector="a"}', value: 1}]}

  - name: One connector rejects a record, and another's count only starts again
    interval: 1m
    input_series:
      - {series: 'oncesink_dead_letters_total{connector="a", instance="w1"}', values: 0x5 1x10}
      - {series: 'oncesink_dead_letters_total{connector="b", instance="w1"}', values: 7x3 0x12}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="OncesinkDeadLetters", connector="a"}', value: 1}]}

  - name: Letters wait for a day, and others are replayed in time
    interval: 1m
    input_series:
      - {series: 'oncesink_dead_letters_waiting{connector="a", instance="w1"}', values: 3x1500}
      - {series: 'oncesink_dead_letters_waiting{connector="b", instance="w1"}', values: 3x600 0x900}
    promql_expr_test:
      - {expr: *firing, eval_time: 23h, exp_samples: []}
      - {expr: *firing, eval_time: 24h1m, exp_samples: [{labels: '{alertname="OncesinkDeadLettersWaiting", connector="a"}', value: 1}]}

  - name: Two owners take turns, and another connector is fenced once
    interval: 1m
    input_series:
      - {series: 'oncesink_fences_total{connector="a", instance="w1"}', values: 0+2x20}
      - {series: 'oncesink_fences_total{connector="b", instance="w1"}', values: 0x5 1x15}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="OncesinkFencedOften", connector="a"}', value: 1}]}

  - name: Short outages keep coming, and another connector has one long one
    interval: 1m
    input_series:
      - {series: 'oncesink_connector_state{connector="a", instance="w1", state="running"}', values: 1x60}
      - {series: 'oncesink_connector_state{connector="a", instance="w1", state="retrying"}', values: 0x60}
      - {series: 'oncesink_retries_total{connector="a", instance="w1"}', values: 0+3x60}
      - {series: 'oncesink_retries_total{connector="b", instance="w1"}', values: 0+10x5 50x55}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="OncesinkRetryingOften", connector="a"}', value: 1}]}

  - name: Commits stand still with records to read; on an idle topic or in a pause that is fine
    interval: 1m
    input_series:
      - {series: 'oncesink_connector_state{connector="a", instance="w1", state="running"}', values: 1x40}
      - {series: 'oncesink_lag_records{connector="a", instance="w1"}', values: 9x40}
      - {series: 'oncesink_last_commit_timestamp_seconds{connector="a", instance="w1"}', values: 0x40}
      - {series: 'oncesink_connector_state{connector="b", instance="w1", state="running"}', values: 1x40}
      - {series: 'oncesink_lag_records{connector="b", instance="w1"}', values: 0x40}
      - {series: 'oncesink_last_commit_timestamp_seconds{connector="b", instance="w1"}', values: 0x40}
      - {series: 'oncesink_connector_state{connector="c", instance="w1", state="running"}', values: 0x40}
      - {series: 'oncesink_lag_records{connector="c", instance="w1"}', values: 9x40}
      - {series: 'oncesink_last_commit_timestamp_seconds{connector="c", instance="w1"}', values: 0x40}
      - {series: 'oncesink_connector_state{connector="d", instance="w1", state="running"}', values: 1x40}
      - {series: 'oncesink_lag_records{connector="d", instance="w1"}', values: 9x40}
      - {series: 'oncesink_last_commit_timestamp_seconds{connector="d", instance="w1"}', values: 0+60x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="OncesinkNotCommitting", connector="a"}', value: 1}]}

  - name: Most commits are slow, and of another connector only a few
    interval: 1m
    input_series:
      - {series: 'oncesink_commit_duration_seconds_bucket{connector="a", instance="w1", le="10"}', values: 0+1x30}
      - {series: 'oncesink_commit_duration_seconds_bucket{connector="a", instance="w1", le="30"}', values: 0+3x30}
      - {series: 'oncesink_commit_duration_seconds_bucket{connector="a", instance="w1", le="+Inf"}', values: 0+3x30}
      - {series: 'oncesink_commit_duration_seconds_bucket{connector="b", instance="w1", le="10"}', values: 0+9x30}
      - {series: 'oncesink_commit_duration_seconds_bucket{connector="b", instance="w1", le="30"}', values: 0+10x30}
      - {series: 'oncesink_commit_duration_seconds_bucket{connector="b", instance="w1", le="+Inf"}', values: 0+10x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="OncesinkSlowCommits", connector="a"}', value: 1}]}

  - name: One replay is rejected, and another is written
    interval: 1m
    input_series:
      - {series: 'oncesink_replayed_letters_total{connector="a", instance="w1", outcome="rejected"}', values: 0x5 2x10}
      - {series: 'oncesink_replayed_letters_total{connector="b", instance="w1", outcome="written"}', values: 0x5 2x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="OncesinkReplayRejected", connector="a"}', value: 1}]}

  - name: Letters expire
    interval: 1m
    input_series:
      - {series: 'oncesink_dead_letters_expired_total{connector="a", instance="w1"}', values: 0x5 4x10}
      - {series: 'oncesink_dead_letters_expired_total{connector="b", instance="w1"}', values: 4x16}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="OncesinkDeadLettersExpired", connector="a"}', value: 1}]}

  - name: One worker loads IDs for long, and another is soon done
    interval: 1m
    input_series:
      - {series: 'oncesink_window_load_ratio{connector="a", instance="w1"}', values: 0+0.01x30}
      - {series: 'oncesink_window_load_ratio{connector="a", instance="w2"}', values: 0 0.5 1x28}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="OncesinkIdsLoadingSlowly", connector="a", instance="w1"}', value: 1}]}

  - name: IDs move to disk, and others have long been there
    interval: 1m
    input_series:
      - {series: 'oncesink_window_disk_bytes{connector="a", instance="w1"}', values: 0x70 5000x20}
      - {series: 'oncesink_window_disk_bytes{connector="b", instance="w1"}', values: 5000x91}
    promql_expr_test:
      - {expr: *firing, eval_time: 70m, exp_samples: []}
      - {expr: *firing, eval_time: 72m, exp_samples: [{labels: '{alertname="OncesinkIdsOnDisk", connector="a"}', value: 1}]}

  - name: Merges fall behind on one worker
    interval: 1m
    input_series:
      - {series: 'oncesink_window_disk_runs{connector="a", instance="w1"}', values: 9x40}
      - {series: 'oncesink_window_disk_runs{connector="a", instance="w2"}', values: 7x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - {expr: *firing, eval_time: 31m, exp_samples: [{labels: '{alertname="OncesinkIdMergesBehind", connector="a", instance="w1"}', value: 1}]}

  - name: OpenSearch keeps deferring, and splits another's request once
    interval: 1m
    input_series:
      - {series: 'oncesink_sink_events_total{connector="a", instance="w1", event="deferral"}', values: 0+5x30}
      - {series: 'oncesink_sink_events_total{connector="b", instance="w1", event="split"}', values: 0x3 1x27}
      - {series: 'oncesink_sink_events_total{connector="b", instance="w1", event="bulk"}', values: 0+600x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="OncesinkSinkPushesBack", connector="a"}', value: 1}]}

  - name: ClickHouse refuses many inserts, and a few of another connector
    interval: 1m
    input_series:
      - {series: 'oncesink_sink_events_total{connector="a", instance="w1", event="refusal"}', values: 0+10x20}
      - {series: 'oncesink_sink_events_total{connector="b", instance="w1", event="refusal"}', values: 0+1x20}
      - {series: 'oncesink_sink_events_total{connector="b", instance="w1", event="insert"}', values: 0+60x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="OncesinkSinkRefusesOften", connector="a"}', value: 1}]}

  - name: Batches are repeated every minute, and another's once
    interval: 1m
    input_series:
      - {series: 'oncesink_sink_events_total{connector="a", instance="w1", event="repeat"}', values: 0+1x40}
      - {series: 'oncesink_sink_events_total{connector="b", instance="w1", event="repeat"}', values: 0x3 1x37}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="OncesinkSinkRepeatsOften", connector="a"}', value: 1}]}

  - name: Nearly all writes conflict, and a tenth of another's
    interval: 1m
    input_series:
      - {series: 'oncesink_sink_events_total{connector="a", instance="w1", event="conflict"}', values: 0+90x40}
      - {series: 'oncesink_records_total{connector="a", instance="w1", outcome="written"}', values: 0+100x40}
      - {series: 'oncesink_sink_events_total{connector="b", instance="w1", event="conflict"}', values: 0+10x40}
      - {series: 'oncesink_records_total{connector="b", instance="w1", outcome="written"}', values: 0+100x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - {expr: *firing, eval_time: 35m, exp_samples: [{labels: '{alertname="OncesinkWritesConflict", connector="a"}', value: 1}]}

  - name: An upgrade is left half done
    interval: 1m
    input_series:
      - {series: 'oncesink_build_info{instance="w1", job="oncesink", version="0.1.0"}', values: 1x1500}
      - {series: 'oncesink_build_info{instance="w2", job="oncesink", version="0.2.0"}', values: 1x1500}
    promql_expr_test:
      - {expr: *firing, eval_time: 23h, exp_samples: []}
      - {expr: *firing, eval_time: 24h1m, exp_samples: [{labels: '{alertname="OncesinkMixedVersions"}', value: 1}]}
