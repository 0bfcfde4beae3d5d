//go:build !amd64 && !arm64

package goruntime

// HideCallers calls fn. The runtime follows no frame pointers on this architecture.
func HideCallers(fn func()) { fn() }
