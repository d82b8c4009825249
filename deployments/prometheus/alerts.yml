# docs/operations.md says what to do about each alert.
#
# Partitions move between instances, so rules about a topic drop the instance:
# a rebalance must not restart their clocks.
groups:
  - name: tallymeter
    rules:
      - alert: TallymeterDown
        expr: up{job=~"tallymeter(-api|-backfill)?"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: TallymeterWaiting
        expr: tallymeter_consumer_waiting{cause!="throttle"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is waiting ({{ $labels.cause }}); its log says why."

      - alert: TallymeterThrottled
        expr: tallymeter_consumer_waiting{cause="throttle"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A Kafka quota throttles {{ $labels.instance }}; its log names the quota."

      - alert: TallymeterLag
        # From 300 seconds on, replies carry the caveat "lagging".
        expr: max without (instance, partition) (tallymeter_consumer_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }} is over five minutes behind."

      - alert: TallymeterStalled
        expr: |
          sum without (instance, partition) (tallymeter_consumer_lag_records) > 0
          and
            sum without (instance) (rate(tallymeter_records_total[5m]))
            + sum without (instance, reason) (rate(tallymeter_rejected_records_total[5m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} has records waiting, and none is being applied."

      - alert: TallymeterRecordsLost
        # A loss is mostly found at start-up, before the first scrape, where increase() cannot see it.
        expr: |
          sum without (instance) (
            increase(tallymeter_lost_records_total[1h]) > 0
            or (tallymeter_lost_records_total > 0 unless tallymeter_lost_records_total offset 1h)
          )
        labels: {severity: critical}
        annotations:
          summary: "Kafka dropped records of {{ $labels.topic }} before they were applied."

      - alert: TallymeterRejects
        expr: |
          sum without (instance, reason) (rate(tallymeter_rejected_records_total[15m]))
          > 0.01 * (
            sum without (instance) (rate(tallymeter_records_total[15m]))
            + sum without (instance, reason) (rate(tallymeter_rejected_records_total[15m]))
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the records of {{ $labels.topic }} are rejected."

      - alert: TallymeterDeadLettersFailing
        expr: increase(tallymeter_dead_letter_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not copy rejected records to the dead-letter topic."

      - alert: TallymeterRewinds
        # One failover rewinds once or twice. Only rewinds that go on are a fault.
        expr: increase(tallymeter_rewinds_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps going back to what Redis holds."

      # These two suit nightly jobs. For others, put the period and the longest run in place of 26 hours.
      - alert: TallymeterBackfillMissed
        expr: time() - max without (instance) (tallymeter_backfill_last_success_timestamp_seconds > 0) > 26 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Backfill {{ $labels.backfill_job }} has not succeeded for 26 hours."

      - alert: TallymeterBackfillNeverSucceeded
        # The ranges carry the clock over a restart of the scheduler.
        expr: |
          max without (instance) (max_over_time(tallymeter_backfill_rows_total[30m]))
          unless max without (instance) (max_over_time(tallymeter_backfill_last_success_timestamp_seconds[30m])) > 0
        for: 26h
        labels: {severity: warning}
        annotations:
          summary: "Backfill {{ $labels.backfill_job }} has been scheduled for 26 hours and has never succeeded."
