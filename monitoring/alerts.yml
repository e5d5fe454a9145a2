# Prometheus alert rules for bikecast, scraped as the job "bikecast". docs/runbook.md says what to do about each.
groups:
  - name: bikecast
    rules:
      # A dead server's gauges vanish, so no other rule can fire for it.
      - alert: ServerDown
        expr: up{job="bikecast"} == 0
        for: 2m
      - alert: NoServerScraped
        expr: absent(up{job="bikecast"})
        for: 5m

      # A counter that first appears at 1 has no increase, so a series that is new counts too.
      - alert: RequestsFail
        expr: |
          sum by (instance, route) (
            increase(bikecast_requests_total{status=~"5.."}[10m]) > 0
            or
            (bikecast_requests_total{status=~"5.."} > 0 unless bikecast_requests_total offset 10m)
          )
      - alert: ProviderFails
        expr: bikecast_provider_failing == 1
        for: 15m
      - alert: VersionRefused
        expr: bikecast_model_refused == 1

      - alert: CountsStopped
        expr: bikecast_observation_age_seconds > 3 * 3600
      - alert: CountsDoubted
        expr: bikecast_doubted_hours > 0
      # Chance alone makes the error large where stations have few trips an hour, so it is compared with its own past.
      - alert: ForecastDrifts
        expr: bikecast_forecast_error_ratio > 1.5 * avg_over_time(bikecast_forecast_error_ratio[14d])
        for: 24h
      - alert: ForecastIsBiased
        expr: abs(bikecast_forecast_bias_ratio) > 0.25
        for: 24h
