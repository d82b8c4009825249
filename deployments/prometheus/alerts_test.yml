# promtool test rules alerts_test.yml
# Each test has series that must raise the alert, beside some that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: down
    interval: 1m
    input_series:
      - {series: 'up{job="tallymeter-backfill",instance="dead"}', values: 1 0x9}
      - {series: 'up{job="tallymeter",instance="restarted"}', values: 1 1 1 1 0 1x5}
      - {series: 'up{job="other",instance="foreign"}', values: 0x10}
    alert_rule_test:
      - eval_time: 4m
        alertname: TallymeterDown
        exp_alerts:
          - exp_labels: {severity: critical, job: tallymeter-backfill, instance: dead}
            exp_annotations: {summary: dead does not answer.}

  - name: waiting, and throttled
    interval: 1m
    input_series:
      - {series: 'up{job="tallymeter",instance="a"}', values: 1x10}
      - {series: 'tallymeter_consumer_waiting{job="tallymeter",instance="a",cause="kafka"}', values: 1x10}
      - {series: 'tallymeter_consumer_waiting{job="tallymeter",instance="a",cause="redis"}', values: 0x4 1x5}
      - {series: 'tallymeter_consumer_waiting{job="tallymeter",instance="starting",cause="redis"}', values: 1x10}
      - {series: 'tallymeter_consumer_waiting{job="tallymeter",instance="limited",cause="throttle"}', values: 1x10}
      - {series: 'tallymeter_consumer_waiting{job="tallymeter",instance="burst",cause="throttle"}', values: 0x3 1x6}
      - {series: 'up{job="tallymeter",instance="dead"}', values: 0x10}
      - {series: 'up{job="tallymeter-api",instance="reader"}', values: 1x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: TallymeterWaiting
        exp_alerts:
          - exp_labels: {severity: warning, job: tallymeter, instance: a, cause: kafka}
            exp_annotations: {summary: a is waiting (kafka); its log says why.}
          - exp_labels: {severity: warning, job: tallymeter, instance: starting, cause: redis}
            exp_annotations: {summary: starting is waiting (redis); its log says why.}
      - eval_time: 6m
        alertname: TallymeterThrottled
        exp_alerts:
          - exp_labels: {severity: warning, job: tallymeter, instance: limited, cause: throttle}
            exp_annotations: {summary: A Kafka quota throttles limited; its log names the quota.}

  - name: lag, through a rebalance
    interval: 1m
    input_series:
      - {series: 'tallymeter_consumer_lag_seconds{instance="a",topic="slow",partition="0"}', values: 0+60x7 stale}
      - {series: 'tallymeter_consumer_lag_seconds{instance="b",topic="slow",partition="0"}', values: _x8 480+60x5}
      - {series: 'tallymeter_consumer_lag_seconds{instance="a",topic="slow",partition="1"}', values: 0x13}
      - {series: 'tallymeter_consumer_lag_seconds{instance="a",topic="fine",partition="0"}', values: 290x13}
    alert_rule_test:
      - {eval_time: 10m, alertname: TallymeterLag}
      - eval_time: 11m
        alertname: TallymeterLag
        exp_alerts:
          - exp_labels: {severity: warning, topic: slow}
            exp_annotations: {summary: slow is over five minutes behind.}

  - name: stalled, and not idle, busy or rejecting
    interval: 1m
    input_series:
      - {series: 'tallymeter_consumer_lag_records{instance="a",topic="stuck",partition="0"}', values: 7x15}
      - {series: 'tallymeter_records_total{instance="a",topic="stuck"}', values: 50x15}
      - {series: 'tallymeter_rejected_records_total{instance="a",topic="stuck",reason="empty"}', values: 0x15}
      - {series: 'tallymeter_consumer_lag_records{instance="a",topic="idle",partition="0"}', values: 0x15}
      - {series: 'tallymeter_records_total{instance="a",topic="idle"}', values: 50x15}
      - {series: 'tallymeter_rejected_records_total{instance="a",topic="idle",reason="empty"}', values: 0x15}
      - {series: 'tallymeter_consumer_lag_records{instance="a",topic="busy",partition="0"}', values: 7x15}
      - {series: 'tallymeter_records_total{instance="a",topic="busy"}', values: 0+9x15}
      - {series: 'tallymeter_rejected_records_total{instance="a",topic="busy",reason="empty"}', values: 0x15}
      - {series: 'tallymeter_consumer_lag_records{instance="a",topic="bad",partition="0"}', values: 7x15}
      - {series: 'tallymeter_records_total{instance="a",topic="bad"}', values: 0x15}
      - {series: 'tallymeter_rejected_records_total{instance="a",topic="bad",reason="empty"}', values: 0+9x15}
    alert_rule_test:
      - eval_time: 12m
        alertname: TallymeterStalled
        exp_alerts:
          - exp_labels: {severity: critical, topic: stuck}
            exp_annotations: {summary: "stuck has records waiting, and none is being applied."}

  - name: loss, also one found before the first scrape
    interval: 1m
    input_series:
      - {series: 'tallymeter_lost_records_total{instance="a",topic="running"}', values: 0x9 100x80}
      - {series: 'tallymeter_lost_records_total{instance="a",topic="starting"}', values: _x10 100x80}
      - {series: 'tallymeter_lost_records_total{instance="a",topic="fine"}', values: 0x90}
    alert_rule_test:
      - {eval_time: 9m, alertname: TallymeterRecordsLost}
      - eval_time: 11m
        alertname: TallymeterRecordsLost
        exp_alerts:
          - exp_labels: {severity: critical, topic: running}
            exp_annotations: {summary: Kafka dropped records of running before they were applied.}
          - exp_labels: {severity: critical, topic: starting}
            exp_annotations: {summary: Kafka dropped records of starting before they were applied.}
      - {eval_time: 75m, alertname: TallymeterRecordsLost}

  - name: rejects of all reasons together, and dead letters
    interval: 1m
    input_series:
      - {series: 'tallymeter_records_total{instance="a",topic="bad"}', values: 0+1000x20}
      - {series: 'tallymeter_rejected_records_total{instance="a",topic="bad",reason="empty"}', values: 0+6x20}
      - {series: 'tallymeter_rejected_records_total{instance="a",topic="bad",reason="future"}', values: 0+6x20}
      - {series: 'tallymeter_records_total{instance="a",topic="fine"}', values: 0+1000x20}
      - {series: 'tallymeter_rejected_records_total{instance="a",topic="fine",reason="empty"}', values: 0+9x20}
      - {series: 'tallymeter_dead_letter_errors_total{instance="a"}', values: 0x17 1x2}
      - {series: 'tallymeter_dead_letter_errors_total{instance="b"}', values: 5x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: TallymeterRejects
        exp_alerts:
          - exp_labels: {severity: warning, topic: bad}
            exp_annotations: {summary: Over 1% of the records of bad are rejected.}
      - eval_time: 20m
        alertname: TallymeterDeadLettersFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a could not copy rejected records to the dead-letter topic.}

  - name: rewinds that go on, and not one failover
    interval: 1m
    input_series:
      - {series: 'tallymeter_rewinds_total{instance="a"}', values: 0+1x20}
      - {series: 'tallymeter_rewinds_total{instance="failover"}', values: 0x15 20x4}
    alert_rule_test:
      - eval_time: 18m
        alertname: TallymeterRewinds
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a keeps going back to what Redis holds.}

  - name: backfills that are missed, or never succeed across a restart
    interval: 5m
    input_series:
      - {series: 'tallymeter_backfill_rows_total{instance="a",backfill_job="missed"}', values: 9x330}
      - {series: 'tallymeter_backfill_last_success_timestamp_seconds{instance="a",backfill_job="missed"}', values: 60x330}
      - {series: 'tallymeter_backfill_rows_total{instance="a",backfill_job="nightly"}', values: 9x330}
      - {series: 'tallymeter_backfill_last_success_timestamp_seconds{instance="a",backfill_job="nightly"}', values: 60x288 86460x41}
      - {series: 'tallymeter_backfill_rows_total{instance="a",backfill_job="zero"}', values: 0x100 stale _ 0x227}
      - {series: 'tallymeter_backfill_last_success_timestamp_seconds{instance="a",backfill_job="zero"}', values: 0x100 stale _ 0x227}
      - {series: 'tallymeter_backfill_rows_total{instance="a",backfill_job="absent"}', values: 0x330}
    alert_rule_test:
      - {eval_time: 25h, alertname: TallymeterBackfillMissed}
      - {eval_time: 25h, alertname: TallymeterBackfillNeverSucceeded}
      - eval_time: 27h
        alertname: TallymeterBackfillMissed
        exp_alerts:
          - exp_labels: {severity: warning, backfill_job: missed}
            exp_annotations: {summary: Backfill missed has not succeeded for 26 hours.}
      - eval_time: 27h
        alertname: TallymeterBackfillNeverSucceeded
        exp_alerts:
          - exp_labels: {severity: warning, backfill_job: zero}
            exp_annotations: {summary: Backfill zero has been scheduled for 26 hours and has never succeeded.}
          - exp_labels: {severity: warning, backfill_job: absent}
            exp_annotations: {summary: Backfill absent has been scheduled for 26 hours and has never succeeded.}
