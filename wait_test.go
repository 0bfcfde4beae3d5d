//go:build !race && !asan

package tpool

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A spare thread parks with a timeout, and only while Ps are scarce, which no test can bring about for certain.
func TestTimedParkDoesNotAllocate(t *testing.T) {
	s := &sleeper{woken: make(chan struct{}, 1)}
	assert.Zero(t, testing.AllocsPerRun(20, func() { assert.True(t, s.park(time.Microsecond, nil, nil) == 0) }))
}
