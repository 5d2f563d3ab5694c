#!/usr/bin/env bash
# Starts promtsd and a Prometheus that feeds it. Ctrl-C stops both and removes
# their data. Run it with "make demo".
set -euo pipefail
cd "$(dirname "$0")/.."

promtsd_address=${PROMTSD_ADDRESS:-127.0.0.1:4242}
prometheus_address=${PROMETHEUS_ADDRESS:-127.0.0.1:9090}

if ! prometheus=$(command -v prometheus); then
	echo "Prometheus is not installed, so Go will build it. The first time, that takes a few minutes."
	prometheus=$(go -C tests/tools tool -n prometheus)
fi

dir=$(mktemp -d)
# Prometheus goes first, or it would log that its last samples found nobody.
trap 'for job in ${prometheus_pid:-} ${promtsd_pid:-}; do kill "$job" 2>/dev/null && wait "$job" || true; done; rm -rf "$dir"' EXIT
trap 'exit 0' INT TERM

sed -e "s/127.0.0.1:4242/$promtsd_address/" -e "s/127.0.0.1:9090/$prometheus_address/" \
	-e 's/scrape_interval: .*/scrape_interval: 5s/' -e '/job_name: node/,$d' examples/prometheus.yml >"$dir/prometheus.yml"

"${PROMTSD:-bin/promtsd}" serve --listen "$promtsd_address" --storage.path "$dir/promtsd" --log.level warn &
promtsd_pid=$!
"$prometheus" --config.file "$dir/prometheus.yml" --web.listen-address "$prometheus_address" \
	--storage.tsdb.path "$dir/prometheus" --storage.remote.flush-deadline 1s --log.level error &
prometheus_pid=$!

both_run() { sleep 1 && kill -0 "$promtsd_pid" 2>/dev/null && kill -0 "$prometheus_pid" 2>/dev/null; }
if both_run; then
	echo "Open http://$promtsd_address/ and wait half a minute for the graphs. Ctrl-C ends the demo."
	while both_run; do :; done
fi
echo "The demo has stopped. If a port is taken, set PROMTSD_ADDRESS or PROMETHEUS_ADDRESS." >&2
exit 1
