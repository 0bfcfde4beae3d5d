#!/usr/bin/env bash
# Loads the server on loopback, with the pool and without, and prints a Markdown table.
# It needs wrk and curl.
#
#   load.sh [SECONDS [CONNECTIONS...]]
#
# Each row is a fresh server. By default 32 connections fit a tenant's queue and 512 overload it.
# Those connections send bulk uploads, while one more sends interactive requests and one checks health.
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
head -c 4096 "$scratch/upload" >"$scratch/snippet"
mkfifo "$scratch/url"

# probe URL [CURL OPTION...] prints the median, p99 and worst, in milliseconds. One connection serves it.
probe() {
	local times
	times=$(mktemp -p "$scratch")
	timeout "$seconds" stdbuf -oL curl --silent --fail --noproxy '*' --rate "$checks_per_second/s" "${@:2}" \
		--output /dev/null --write-out '%{time_total}\n' "$1?[1-$((seconds * checks_per_second))]" >"$times" || (($? == 124))
	sort -n "$times" | awk '{ ms[NR] = $1 * 1000 }
		END { if (NR) printf "%.1f %.1f %.1f\n", ms[int((NR + 1) / 2)], ms[int(NR * 0.99) + 1], ms[NR]
			else print "none none none" }'
}

measure() {
	local name=$1 connections=$2 pause=$3 server load url stored refused p99 unanswered health median worst threads memory
	local p50 interactive interactive_p50 interactive_p99
	rm -f "$scratch"/db*
	"$scratch/server" -db "$scratch/db" "${@:4}" >"$scratch/url" &
	server=$!
	read -r -t 30 url <"$scratch/url"

	wrk -t1 -c"$connections" -d"$seconds" --timeout 100 -s load.lua "$url/uploads/red" \
		-- "$scratch/upload" "$pause" >"$scratch/wrk" &
	load=$!
	probe "$url/compress" --data-binary "@$scratch/snippet" >"$scratch/interactive" &
	interactive=$!
	health=$(probe "$url/healthz")
	wait "$interactive"
	wait "$load"
	threads=$(awk '/^Threads:/ { print $2 }' "/proc/$server/status")
	memory=$(awk '/^VmHWM:/ { printf "%.0f", $2 / 1024 }' "/proc/$server/status")
	kill "$server"
	wait "$server"

	read -r stored refused p50 p99 unanswered < <(tail -n 1 "$scratch/wrk")
	read -r interactive_p50 interactive_p99 _ <"$scratch/interactive"
	read -r median _ worst <<<"$health"
	echo "| $name | $connections | $stored | $refused | $unanswered | $p50 | $p99 | $interactive_p50 | $interactive_p99 | $threads | $memory | $median | $worst |"
}

echo "| server | connections | stored/s | 503/s | socket errors | bulk p50, ms | bulk p99, ms | interactive p50, ms | interactive p99, ms | threads | peak MiB | health median, ms | health worst, ms |"
echo "| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |"
for connections in "${levels[@]}"; do
	measure tpool "$connections" 1000
	measure "goroutines and cgo" "$connections" 1000 -plain
done
measure "tpool, clients retry at once" "${levels[-1]}" 0
