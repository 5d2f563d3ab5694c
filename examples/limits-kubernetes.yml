# Limits for a Kubernetes cluster of a few hundred nodes, where every new pod
# brings new label values, and each of those takes a UID for good.
#
#   promtsd check-limits examples/limits-kubernetes.yml
#   promtsd serve --limits.file examples/limits-kubernetes.yml
#
# Set dry_run to true for a day first, and read the refusals on the admin page.
dry_run: false

max_series: 5000000
max_series_per_metric: 100000
max_values_per_tag: 20000

# A sample dated further ahead comes from a wrong clock. This is the default for
# remote write and OTLP; written here, it also binds OpenTSDB's senders.
max_future: 48h

# At this rate, 3-byte UIDs last for half a year at worst. A cluster that really
# spends so many should start with tsd.storage.uid.width.tagv = 4.
max_new_uids_per_day: 90000
max_new_uids_per_metric_per_day: 30000

overrides:
  # These have one or more series for every container.
  - metric: (container|kube_pod)_.*
    max_series_per_metric: 500000
    max_values_per_tag: 100000
  - metric: (apiserver|etcd)_.*_bucket
    max_series_per_metric: 200000

# No rule here removes a label: that would merge the series that it tells apart.
relabel:
  # cAdvisor's series for each pod's pause container. Its network counters are
  # the pod's, so they stay.
  - action: drop
    source_labels: [__name__, container]
    regex: container_(cpu|memory|fs|spec)_.*;POD
  # Large, and seldom read.
  - action: drop
    source_labels: [__name__]
    regex: container_(tasks_state|memory_failures_total)|apiserver_response_sizes_bucket
