// Package csrc makes cgo compile the C core, which it does only for C files in a package's own
// folder. It has no Go API: import [github.com/tpool/tpool].
package csrc

// #cgo CFLAGS: -std=c11 -D_GNU_SOURCE -DTPOOL_STATIC_TLS -fvisibility=hidden -pthread
// #cgo LDFLAGS: -pthread
import "C"

import "embed"

// Embedding the headers makes an edit to one rebuild the packages that include it.
//
//go:embed *.h
var _ embed.FS
