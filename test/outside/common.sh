# Sourced by the checks. It leaves them in a temporary folder that holds a copy of testdata.
set -euo pipefail
export LC_ALL=C

checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
cp -R "$checkout/test/outside/testdata/." "$scratch"
cd "$scratch"

strict=(-Wall -Wextra -Wpedantic -Werror)

# expect TEXT COMMAND... fails unless the command succeeds in time and prints exactly that.
expect() {
	local got
	got=$(timeout 120 "${@:2}")
	if [[ $got != "$1" ]]; then
		echo "FAIL: ${*:2} printed '$got', not '$1'" >&2
		exit 1
	fi
}
