#!/usr/bin/env bash
# Times the example, pigz and gzip on one file, by default an archive of Go's source, and checks each output.
set -euo pipefail
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
input=${1:-$dir/source.tar}
[ $# -gt 0 ] || tar -cf "$input" -C "$(go env GOROOT)" src
go -C "$(dirname "$0")" build -o "$dir/pipeline"

echo "| program | seconds | CPU seconds | bytes, of $(wc -c <"$input") |"
echo "| --- | ---: | ---: | ---: |"
TIMEFORMAT='%2R | %2U'
for program in "$dir/pipeline" pigz gzip; do
    seconds=$({ time "$program" <"$input" >"$dir/out.gz"; } 2>&1)
    gunzip <"$dir/out.gz" | cmp - "$input"
    echo "| ${program##*/} | $seconds | $(wc -c <"$dir/out.gz") |"
done
