//go:build tpool_posix

package goruntime

import (
	"time"

	"github.com/tpool/tpool/internal/portable"
	"github.com/tpool/tpool/internal/race"
)

// sleep calls the C function that macOS sleeps in. On Linux only cgo can, so the P stays until sysmon takes it.
func sleep(word *uint32, expected uint32, timeout time.Duration) (woke time.Duration) {
	race.Hide()
	defer race.Unhide()
	return portable.Sleep(word, expected, timeout)
}
