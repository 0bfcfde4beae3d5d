//go:build !cgo && !(linux || (darwin && !ios) || (freebsd && amd64))

package tpool

// With cgo, csrc/os/system.h says the same before this package is reached.
var _ = tpool_builds_only_for_Linux_macOS_and_FreeBSD_on_amd64
