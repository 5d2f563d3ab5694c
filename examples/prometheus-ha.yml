# One Prometheus of an HA pair. promtsd stores one replica's samples, and needs no setting for these labels.
global:
  scrape_interval: 15s
  external_labels:
    # Both replicas have the same cluster, and no Prometheus with other targets has it.
    cluster: production
    # The other replica differs only here. This label is not stored.
    __replica__: first

remote_write:
  - url: http://127.0.0.1:4242/api/v1/write

scrape_configs:
  - job_name: node
    static_configs:
      - targets: ["127.0.0.1:9100"]
