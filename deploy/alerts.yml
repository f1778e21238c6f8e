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

      - alert: HoldsOutOfBalance
        expr: min(holds_ledger_balanced) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The trial balance does not come to zero.
          description: Run `holds verify`, which names the first bad row or snapshot.

      - alert: HoldsSealBehind
        expr: max(holds_seal_lag_seconds) > 60
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Records have waited {{ $value | humanizeDuration }} to be sealed."
          description: Events, proofs and snapshots wait with them. Look for the sealer in the logs.

      - alert: HoldsSealUnsigned
        expr: min(holds_seal_signed) == 0 and max(holds_sealed_records) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Checkpoints are not being signed.
          description: Either no signing key is set, or the sealer has seen history change and says so in the logs.

      - alert: HoldsCacheBypassed
        expr: holds_cache_current == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} finds Redis away or behind."
          description: Answers are still right, but PostgreSQL serves every read.

      - alert: HoldsSuspenseNotCleared
        expr: max(holds_suspense_open_items) > 0
        for: 2d
        labels: {severity: ticket}
        annotations:
          summary: "Suspense has not been empty for two days, and has {{ $value }} open items."
          description: /console/suspense lists them, with suggested matches.

      - alert: HoldsOverdraftsRising
        expr: max(holds_overdrawn_accounts) - max(holds_overdrawn_accounts offset 1h) > 10
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} more accounts are overdrawn than an hour ago."
          description: A processor may be approving in our place. See /console/exceptions.

      - alert: HoldsPayoutsNotSent
        expr: max(holds_unsent_payouts) > 0
        for: 12h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} payouts have not gone to the bank."
          description: Download their files from /console/settlements, and send them.
