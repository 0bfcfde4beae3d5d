//go:build amd64 || arm64

package goruntime

// HideCallers calls fn with the chain of frame pointers cut. The tracer follows that chain when a
// goroutine waits in a coroutine, as in iter.Pull, and crashes if it leads into C.
//
//go:noescape
func HideCallers(fn func())

func call(fn func()) { fn() } //nolint:unused // HideCallers calls it
