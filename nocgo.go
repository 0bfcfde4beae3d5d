//go:build !cgo && (linux || (darwin && !ios) || (freebsd && amd64))

package tpool

// The scheduler is written in C. Every other file needs cgo, so this is the only error.
var _ = tpool_needs_CGO_ENABLED_1_and_a_C_compiler
