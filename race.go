//go:build cgo && race

package tpool

import (
	"runtime"
	"time"
	"unsafe"
)

// The race detector takes every cgo call as synchronising with every other, which would hide real
// races between tasks, and sees nothing of what C does synchronise. So the package hides its own
// crossings and bookkeeping, and states the edges that it promises.
const raceEnabled = true

// The first timer initializes package time under a sync.Once, which a hidden worker must not be the
// one to run.
func init() { time.NewTimer(time.Hour).Stop() }

func raceHide()   { runtime.RaceDisable() }
func raceUnhide() { runtime.RaceEnable() }

func raceAcquire[T any](at *T)      { runtime.RaceAcquire(unsafe.Pointer(at)) }
func raceRelease[T any](at *T)      { runtime.RaceRelease(unsafe.Pointer(at)) }
func raceReleaseMerge[T any](at *T) { runtime.RaceReleaseMerge(unsafe.Pointer(at)) }
