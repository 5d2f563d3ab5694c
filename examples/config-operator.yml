# promtsd serve --config.file config-operator.yml
# The Prometheus operator for Kubernetes gives its replicas these external labels:
#
#   prometheus: monitoring/k8s
#   prometheus_replica: prometheus-k8s-0
#
# The cluster label must tell apart all that scrape different targets. If several
# Kubernetes clusters or shards would share a value, name a label of your own.
ha:
  cluster_label: prometheus
  replica_label: prometheus_replica
