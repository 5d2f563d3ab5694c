# Alerts for a Prometheus that scrapes promtsd as the job "promtsd". Name this
# file under rule_files. docs/operations.md says what to do about each.
groups:
  - name: promtsd
    rules:
      - alert: PromtsdDown
        expr: up{job="promtsd"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "promtsd at {{ $labels.instance }} does not answer."

      - alert: PromtsdStorageDown
        expr: promtsd_storage_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its storage, and answers writes with 503."

      - alert: PromtsdFlushLagging
        expr: promtsd_flush_lag_seconds > 1800
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Samples have waited {{ $value | humanizeDuration }} in the journal at {{ $labels.instance }}."

      - alert: PromtsdPartitionsFull
        expr: promtsd_full_partitions > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} partitions at {{ $labels.instance }} answer writes with 503 until they are flushed."

      - alert: PromtsdClockInDoubt
        expr: promtsd_clock_in_doubt == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The clock of {{ $labels.instance }} looks wrong. On HBase, it answers writes with 503."

      - alert: PromtsdSetAside
        expr: promtsd_set_aside > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has set aside {{ $value }} items that it cannot read or write."

      - alert: PromtsdRetentionLagging
        # Retention does nothing on shared tables.
        expr: promtsd_retention_lag_seconds > 86400 unless promtsd_tables_shared == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "Retention at {{ $labels.instance }} is {{ $value | humanizeDuration }} behind the clock."

      - alert: PromtsdRefusingSamples
        expr: sum by (reason) (rate(promtsd_samples_refused_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanize }} samples a second are refused for {{ $labels.reason }}."

      - alert: PromtsdRejectingClients
        expr: sum by (reason) (rate(promtsd_requests_rejected_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Clients are turned away for {{ $labels.reason }}."

      - alert: PromtsdUIDsRunningOut
        # The days left, at the last day's spending.
        expr: >-
          min by (kind) (
            (promtsd_uids_capacity - promtsd_uids_used)
            / clamp_min(promtsd_uids_used - min_over_time(promtsd_uids_used[1d]), 1)
          ) < 30
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.kind }} UIDs will last {{ $value | humanize }} more days."

      - alert: PromtsdReloadFailed
        expr: promtsd_config_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot load a configuration file, and would not start with it."

      - alert: PromtsdDamagedCells
        expr: increase(promtsd_damaged_cells_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} met cells that it cannot decode."
