# A Prometheus that answers queries, Grafana's for example, from promtsd's data.
# Grafana can also use promtsd itself as a Prometheus data source.
remote_read:
  - url: http://127.0.0.1:4242/api/v1/read
    # Without this, Prometheus asks only for time before its own oldest sample.
    read_recent: true
    # Without this, it asks only for series that carry its external labels.
    filter_external_labels: false
