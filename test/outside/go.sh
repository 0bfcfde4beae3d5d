#!/usr/bin/env bash
# Uses the Go module as its users do, from a copy of the working tree. It needs git.
source "$(dirname "$0")/common.sh"

module=github.com/tpool/tpool
go() { command "${GO:-go}" "$@"; }
export GOWORK=off CXX=false # the module must build without a C++ compiler

mkdir tpool
tar -C "$checkout" --exclude=./.git --exclude=./build -c . | tar -C tpool -x --no-same-owner

# Makes the current folder a module. Starting from tpool's checksums saves looking them up.
init_module() {
	go mod init "example.com/${PWD##*/}" 2>/dev/null
	cp "$scratch/tpool/go.sum" .
}

tidy_with_replacements() {
	go mod edit -replace "$module=../tpool" -replace example.com/thirdparty=../thirdparty
	go mod tidy 2>tidy.log || { cat tidy.log >&2; return 1; }
}

cp -R hello hello-git

echo "a Go program builds from a replace"
cd "$scratch/hello"
init_module
tidy_with_replacements
go build
expect "[1 4 9]" ./hello

echo "and after go mod vendor, with the original gone"
go mod vendor
mv ../tpool ../away
go build -o vendored
mv ../away ../tpool
expect "[1 4 9]" ./vendored

echo "and from a local git URL"
git -C ../tpool init -q -b main
git -C ../tpool add .
git -C ../tpool -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm snapshot
(
	cd "$scratch/hello-git"
	init_module
	# A module cache of its own keeps the snapshot out of the user's, which still supplies the dependencies.
	GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
	export GOPROXY GOMODCACHE=$scratch/modules GONOPROXY=$module GONOSUMDB=$module GIT_ALLOW_PROTOCOL=file
	export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$scratch/tpool.insteadOf GIT_CONFIG_VALUE_0=https://$module
	go mod edit -require "$module@main"
	go mod tidy 2>tidy.log || { cat tidy.log >&2; exit 1; }
	go build
	expect "[1 4 9]" ./hello-git
)

echo "a third-party cgo package submits to a pool while Go closes it"
cd "$scratch/thirdparty"
init_module
cd "$scratch/gomain"
init_module
tidy_with_replacements
include=$(go list -f '{{.Dir}}' "$module/csrc")
cp "$include/tpool.h" ../thirdparty
go build
expect "ok" ./gomain

echo "and so does a C main, with the Go side as a c-archive"
cd "$scratch/archive"
init_module
tidy_with_replacements
go build -buildmode=c-archive -o libapp.a ./go
gcc -std=c11 "${strict[@]}" -I"$include" -I../thirdparty main.c ../thirdparty/submitters.c libapp.a -pthread -o app
expect "ok" ./app
