// Package csrc makes cgo compile the C core, which it does only for C files in a package's own
// folder. It has no Go API: import [github.com/tpool/tpool].
package csrc

// #cgo CFLAGS: -std=c11 -D_GNU_SOURCE -DTPOOL_STATIC_TLS -fvisibility=hidden -pthread
// #cgo tpool_checked CFLAGS: -DTPOOL_CHECKED
// #cgo tpool_posix CFLAGS: -DTPOOL_POSIX
// #cgo linux,!tpool_posix CFLAGS: -DTPOOL_GO_USES_FUTEX
// #cgo LDFLAGS: -pthread
//
// /* cgo reads this before any C file is compiled, so a system that it refuses gets one error. */
// #include "os/system.h"
import "C"

import "embed"

// Embedding the included files makes an edit to one rebuild the packages that use it, and makes
// go mod vendor copy them.
//
//go:embed *.h os base sched work host extra
var _ embed.FS
