# The chart substitutes SCOPE, LAG_SECONDS and RADIO_SECONDS.
# A counter's series starts at its first increment, which increase() misses. `unless ... offset` covers that case.
groups:
  - name: atcsense
    rules:
      - alert: AtcsenseAbsent
        expr: absent(up{SCOPE})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No atcsense pod is being scraped.
      - alert: AtcsenseComponentDown
        expr: |
          max by (namespace, job, container) (max_over_time(up{SCOPE}[1h])) > 0
          unless max by (namespace, job, container) (up{SCOPE}) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.container }} is up.
      - alert: AtcsenseEventsLate
        expr: histogram_quantile(0.95, sum by (namespace, job, le) (rate(atcsense_lag_seconds_bucket{SCOPE}[5m]))) > LAG_SECONDS
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The p95 latency from the end of speech to its event is {{ $value | humanizeDuration }}. Add replicas of the slowest stage.
      - alert: AtcsenseCallsFailing
        expr: |
          sum by (namespace, job, container) (rate(atcsense_calls_total{SCOPE, status=~"INTERNAL|UNAVAILABLE|RESOURCE_EXHAUSTED|DEADLINE_EXCEEDED"}[5m]))
          / sum by (namespace, job, container) (rate(atcsense_calls_total{SCOPE}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.container }} fails or rejects {{ $value | humanizePercentage }} of its calls."
      - alert: AtcsenseAudioLost
        expr: |
          increase(atcsense_lost_audio_seconds_total{SCOPE}[10m]) > 1
          or (atcsense_lost_audio_seconds_total{SCOPE} > 1 unless atcsense_lost_audio_seconds_total{SCOPE} offset 10m)
        labels: {severity: critical}
        annotations:
          summary: Audio of {{ $labels.channel }} never arrived, or was dropped because the spool was full.
      - alert: AtcsenseReportsLost
        expr: |
          increase(atcsense_lost_reports_total{SCOPE}[10m]) > 0
          or (atcsense_lost_reports_total{SCOPE} unless atcsense_lost_reports_total{SCOPE} offset 10m)
        labels: {severity: warning}
        annotations:
          summary: Flight reports of {{ $labels.feed }} were dropped because the spool was full, so some events are uncorrected.
      - alert: AtcsenseDeadLetters
        expr: |
          increase(atcsense_dead_letters_total{SCOPE}[10m]) > 0
          or (atcsense_dead_letters_total{SCOPE} unless atcsense_dead_letters_total{SCOPE} offset 10m)
        labels: {severity: warning}
        annotations:
          summary: Records could not be processed or stored. Each is on the dead-letters topic, with its reason.
      - alert: AtcsenseKafkaLag
        expr: sum by (namespace, job, topic) (atcsense_kafka_lag{SCOPE}) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} records of {{ $labels.topic }} are waiting to be processed."
      - alert: AtcsenseFollowInactive
        expr: max by (namespace, job) (atcsense_follow_active{SCOPE}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No follow replica publishes clearances and alerts to Kafka. Check its access to the consumer group.
      - alert: AtcsenseDeliveryStuck
        expr: atcsense_queue_depth{SCOPE, queue=~"spool|events|flights"} > 20
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pod }} has {{ $value }} queued records that it cannot deliver."
      - alert: AtcsenseFeedStale
        expr: min by (namespace, job, feed) (atcsense_feed_age_seconds{SCOPE}) > 120
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The feed {{ $labels.feed }} is down, so callsigns are no longer checked against it.
      - alert: AtcsenseRadioSilent
        expr: atcsense_radio_age_seconds{SCOPE} > RADIO_SECONDS
        labels: {severity: warning}
        annotations:
          summary: The radio of {{ $labels.channel }} has sent nothing for {{ $value | humanizeDuration }}.
      - alert: AtcsenseReceiverSilent
        expr: atcsense_receiver_age_seconds{SCOPE} > RADIO_SECONDS
        labels: {severity: warning}
        annotations:
          summary: The receiver {{ $labels.receiver }} has sent nothing for {{ $value | humanizeDuration }}, so its channel has lost redundancy.
      - alert: AtcsenseEventsUncorrected
        expr: |
          sum by (namespace, job) (rate(atcsense_events_total{SCOPE, outcome="uncorrected"}[5m]))
          / sum by (namespace, job) (rate(atcsense_events_total{SCOPE}[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events are uncorrected, because the correction service is unavailable or a live feed is down.
