# Put this file in Grafana's provisioning/datasources folder, and keep the ones
# that you need.
apiVersion: 1
datasources:
  # PromQL, answered by promtsd itself.
  - name: promtsd
    uid: promtsd
    type: prometheus
    access: proxy
    url: http://127.0.0.1:4242
    jsonData:
      timeInterval: 15s # your scrape interval

  # PromQL, answered by a Prometheus that has promtsd under remote_read.
  - name: Prometheus with promtsd
    uid: promtsd-remote-read
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090

  # OpenTSDB's query language, for the dashboards that you already have.
  - name: promtsd as OpenTSDB
    uid: promtsd-opentsdb
    type: opentsdb
    access: proxy
    url: http://127.0.0.1:4242
    jsonData:
      tsdbVersion: 4 # 2.4
      tsdbResolution: 2 # milliseconds
