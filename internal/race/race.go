//go:build race

// Package race states edges to the race detector, and does nothing without it.
//
// The detector takes every cgo call as synchronising with every other, which would hide real races
// between tasks, and sees nothing of what C does synchronise. So tpool hides its own crossings and
// bookkeeping, and states the edges that it promises.
package race

import (
	"runtime"
	"time"
	"unsafe"
)

// Enabled tells whether the detector is built in.
const Enabled = true

// The first timer initializes package time under a sync.Once, which a hidden worker must not be the
// one to run.
func init() { time.NewTimer(time.Hour).Stop() }

// Hide makes the detector ignore the goroutine's synchronisation until Unhide.
func Hide()   { runtime.RaceDisable() }
func Unhide() { runtime.RaceEnable() }

// Acquire orders the goroutine after the latest Release of an address, and after every ReleaseMerge.
func Acquire[T any](at *T)      { runtime.RaceAcquire(unsafe.Pointer(at)) }
func Release[T any](at *T)      { runtime.RaceRelease(unsafe.Pointer(at)) }
func ReleaseMerge[T any](at *T) { runtime.RaceReleaseMerge(unsafe.Pointer(at)) }
