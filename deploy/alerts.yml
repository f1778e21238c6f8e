# Alert rules for Prometheus. They expect every node to be scraped, in a job named `holds`.
# docs/monitoring.md describes the metrics.
groups:
  - name: holds-service
    rules:
      - alert: HoldsNodeDown
        expr: up{job="holds"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: Check that it runs, and that the scrape's API key is still valid.

      - alert: HoldsRefusingWrites
        expr: holds_writable == 0
        for: 30s
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} refuses writes, so its authorisations fail."
          description: GET /health gives the reason. Usually PostgreSQL or its synchronous standby is away.

      - alert: HoldsStateUnreadable
        expr: holds_database_up == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot read the ledger's state."
          description: The alerts about queues, seals and suspense are blind until it can.

      - alert: HoldsRequestsFailing
        expr: >
          sum by (source) (rate(holds_requests_total{verdict="failed"}[5m]))
          / sum by (source) (rate(holds_requests_total[5m])) > 0.01
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests from {{ $labels.source }} fail."
          description: The `result` label tells an outage from overload and from a bug. The logs have details.

      - alert: HoldsNearDeadline
        expr: >
          histogram_quantile(0.99, sum by (source, le) (
            rate(holds_request_duration_seconds_bucket{operation="authorize"}[5m])
          )) > max by (source) (holds_processor_deadline_seconds) / 2
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "One in a hundred answers to {{ $labels.source }} takes over {{ $value | humanizeDuration }}."
          description: That is more than half of its deadline, past which it decides without us.

      - alert: HoldsSignaturesRefused
        expr: >
          sum by (source) (rate(holds_requests_total{result="unauthorized", source!~"api|console"}[5m]))
          / sum by (source) (rate(holds_requests_total[5m])) > 0.1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the webhooks from {{ $labels.source }} are refused."
          description: Its signing secret may have been rotated, or this node's clock may be wrong.

  # Every node reports the same ledger, so these take the greatest value and never the sum.
  - name: holds-ledger
    rules:
      - alert: HoldsExpiryLate
        expr: max(holds_expiry_lag_seconds) > 60
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "An expired hold has kept its money for {{ $value | humanizeDuration }}."
          description: Look for a failing expiry job in the logs, or a session that keeps an account locked.

      - alert: HoldsInboxWaiting
        expr: max(holds_inbox_oldest_seconds) > 3600
        labels: {severity: ticket}
        annotations:
          summary: "A processor's message has waited for {{ $value | humanizeDuration }}."
          description: Balances lack it until it is applied. /console/inbox says what it waits for.
