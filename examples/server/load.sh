#!/usr/bin/env bash
# Loads the server on loopback, with the pool and without, and prints a Markdown table.
# It needs wrk and curl.
#
#   load.sh [SECONDS [CONNECTIONS...]]
#
# Each row is a fresh server. By default 32 connections fit a tenant's queue and 512 overload it.
# Clients wait the second that Retry-After asks for, except in the last row.
set -euo pipefail
export LC_ALL=C
cd "$(dirname "$0")"

seconds=${1:-10}
if ! [[ $seconds =~ ^[1-9][0-9]?$ ]]; then
	echo "load.sh: SECONDS must be from 1 to 99, not '$seconds'" >&2
	exit 2
fi
levels=("${@:2}")
((${#levels[@]})) || levels=(32 512)
checks_per_second=20

scratch=$(mktemp -d)
trap 'jobs -pr | xargs -r kill; wait; rm -r "$scratch"' EXIT
go build -o "$scratch/server" .
head -c 131072 "$(go env GOROOT)/src/runtime/proc.go" >"$scratch/upload"
mkfifo "$scratch/url"

# Prints the median and the worst, in milliseconds. One connection serves every check.
check_health() {
	timeout "$seconds" stdbuf -oL curl --silent --fail --noproxy '*' --rate "$checks_per_second/s" \
		--write-out '%{time_total}\n' "$1/healthz?[1-$((seconds * checks_per_second))]" >"$scratch/checks" || (($? == 124))
	sort -n "$scratch/checks" | awk '{ ms[NR] = $1 * 1000 }
		END { if (NR) printf "%.1f %.1f\n", ms[int((NR + 1) / 2)], ms[NR]; else print "none none" }'
}

measure() {
	local name=$1 connections=$2 pause=$3 server load url stored refused p99 unanswered health median worst threads memory
	rm -f "$scratch"/db*
	"$scratch/server" -db "$scratch/db" "${@:4}" >"$scratch/url" &
	server=$!
	read -r -t 30 url <"$scratch/url"

	wrk -t1 -c"$connections" -d"$seconds" --timeout 100 -s load.lua "$url/uploads/red" \
		-- "$scratch/upload" "$pause" >"$scratch/wrk" &
	load=$!
	health=$(check_health "$url")
	wait "$load"
	threads=$(awk '/^Threads:/ { print $2 }' "/proc/$server/status")
	memory=$(awk '/^VmHWM:/ { printf "%.0f", $2 / 1024 }' "/proc/$server/status")
	kill "$server"
	wait "$server"

	read -r stored refused p99 unanswered < <(tail -n 1 "$scratch/wrk")
	read -r median worst <<<"$health"
	echo "| $name | $connections | $stored | $refused | $unanswered | $p99 | $threads | $memory | $median | $worst |"
}

echo "| server | connections | stored/s | 503/s | socket errors | p99 of all answers, ms | threads | peak MiB | health median, ms | health worst, ms |"
echo "| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |"
for connections in "${levels[@]}"; do
	measure tpool "$connections" 1000
	measure "goroutines and cgo" "$connections" 1000 -plain
done
measure "tpool, clients retry at once" "${levels[-1]}" 0
