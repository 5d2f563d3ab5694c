#!/usr/bin/env bash
# Writes as OpenTSDB's senders do, by telnet and by HTTP, and reads the points
# back in both query languages.
#
# Usage: examples/legacy-sender.sh [HOST:PORT]
set -euo pipefail

address=${1:-127.0.0.1:4242}
now=$(date +%s)
call() { curl --silent --show-error --fail-with-body --max-time 30 "$@" && echo; }

# A put gets no reply. promtsd stores the lines before it acts on the exit.
exec 3<>"/dev/tcp/${address%:*}/${address##*:}"
printf '%s\n' "put sys.cpu.user $now 42 host=web01" exit >&3
cat <&3

call "http://$address/api/put?summary" --data '
  {"metric": "sys.cpu.user", "timestamp": '"$now"', "value": 18.5, "tags": {"host": "web02"}}'

call --get "http://$address/api/query" --data start=5m-ago --data-urlencode 'm=sum:sys.cpu.user{host=*}'
call --get "http://$address/api/v1/query" --data-urlencode 'query=sum({"sys.cpu.user"})'
