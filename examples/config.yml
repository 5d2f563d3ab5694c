# promtsd serve --config.file config.yml
# Every key is optional. Check a change with: promtsd check-config config.yml

# This block is Prometheus's own.
otlp:
  # These become labels of every series, not only of target_info.
  promote_resource_attributes: [k8s.namespace.name, deployment.environment.name]

# How long a sample stays the value of its series. The first match wins.
lookback:
  - {match: '{__name__=~"backup\\..*"}', delta: 25h}
  - {match: '{job="hourly"}', delta: 65m}
