# Example Prometheus rules for heed. Being limited is normal, and pages nobody.
groups:
  - name: heed
    rules:
      - alert: HeedPersistentErrors
        expr: increase(heed_alerts_total[15m]) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.origin }} keeps failing, or its limit never reopens"

      - alert: HeedErrorRatio
        expr: |
          sum by (origin) (rate(heed_attempts_total{outcome="error"}[10m]))
            / sum by (origin) (rate(heed_attempts_total{outcome!="limited"}[10m])) > 0.1
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "Over a tenth of the attempts at {{ $labels.origin }} meet a server error or no reply"

      - alert: HeedNeedsAPerson
        expr: increase(heed_stops_total{reason=~"uncertain|review"}[15m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "A request to {{ $labels.origin }} ended as {{ $labels.reason }}: see heed log"

      - alert: HeedLongPause
        expr: heed_wait_until_timestamp_seconds - time() > 3600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.origin }} is closed for over an hour: see heed status"

      - alert: HeedStoreDown
        expr: heed_store_up == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the shared store, so waits are not shared"
