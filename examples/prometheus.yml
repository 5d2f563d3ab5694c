# A Prometheus that scrapes, and sends every sample to promtsd.
global:
  scrape_interval: 15s

remote_write:
  - url: http://127.0.0.1:4242/api/v1/write

scrape_configs:
  - job_name: promtsd
    static_configs:
      - targets: ["127.0.0.1:4242"]
  - job_name: prometheus
    static_configs:
      - targets: ["127.0.0.1:9090"]
  - job_name: node
    static_configs:
      - targets: ["127.0.0.1:9100"]
