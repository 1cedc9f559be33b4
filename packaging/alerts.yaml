# Prometheus alert rules for tailrace. docs/operating/day-to-day.md says what to do about each.
# They assume that the daemons are scraped as the job `tailrace`.
groups:
  - name: tailrace
    rules:
      - alert: TailraceDown
        expr: up{job="tailrace"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not running, so its slot may be holding WAL."

      - alert: TailraceDisconnected
        expr: tailrace_connected == 0 and tailrace_standby == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not held both its source and its sink for 5 minutes."

      - alert: TailraceRetrying
        expr: increase(tailrace_retries_total[15m]) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing and starting over from its last commit."

      # The lag reads as 0 for a moment after each retry, which must not end the alert.
      - alert: TailraceLagging
        expr: max_over_time(tailrace_lag_seconds[2m]) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind its source."

      - alert: TailraceSlotHoldsWal
        expr: tailrace_postgres_wal_held_bytes > 10 * 1024^3
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Slot {{ $labels.slot }} holds {{ $value | humanize1024 }}B of WAL on the source's disk."

      - alert: TailraceCopyBlocked
        expr: tailrace_postgres_blocking_pid != 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Slot {{ $labels.slot }} has waited 10 minutes for a transaction at the source."

      - alert: TailraceTableHeldBack
        expr: tailrace_flows{state="failed"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds back a table until its file names it."

      - alert: TailraceTableLeftOut
        expr: tailrace_postgres_tables_left_out > 0 or tailrace_mysql_tables_left_out > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot capture {{ $value }} of the tables that it should."

      # The second part catches a daemon whose very first dead letters came before a scrape.
      - alert: TailraceDeadLetters
        expr: >-
          increase(tailrace_dead_letters_total[15m]) > 0
          or (tailrace_dead_letters_total > 0 unless tailrace_dead_letters_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} set changes aside that are not in its sink."

      - alert: TailraceReloadRefused
        expr: tailrace_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its edited file, and may not start with it."
