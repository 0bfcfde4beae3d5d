//go:build cgo

package tpool

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/tpool/tpool/internal/goruntime"
)

// A worker that has run Go code can sleep in two ways.
//
// On a futex, it needs one wake and anyone can give it. But it comes back without a P, and if none
// is idle it queues for one behind every runnable goroutine, for 10 ms or more.
//
// Parked as a goroutine, it gets its waker's P as soon as the waker waits. But it needs two wakes
// if the waker runs on, and a waker in C must get a P first.
//
// So a lane, whose callers wait, parks. A pool uses futexes until that has cost it a long wait. An
// executor that C may submit to begins no more parks.
type sleepPolicy struct {
	parkUntil   atomic.Int64 // on nanotime's clock
	sharedWithC atomic.Bool
}

const (
	longWaitForP = 2 * time.Millisecond
	parkingSpell = time.Second
	timerGrain   = time.Millisecond // how late a Go timer may fire
)

func (p *sleepPolicy) shareWithC() {
	raceHide()
	defer raceUnhide()
	if !p.sharedWithC.Load() {
		p.sharedWithC.Store(true)
	}
}

// sleep waits while the latch is slept on, or less. w is nil unless the latch is the worker's own.
func sleep(w *worker, latch *uint32, timeout time.Duration) {
	raceHide()
	defer raceUnhide()
	if w == nil {
		goruntime.SleepWithoutP(latch, latchSleptOn, timeout)
		return
	}
	p := &w.threads.sleeping
	parkUntil := p.parkUntil.Load()
	if timeout > timerGrain && int64(goruntime.Now()) < parkUntil && !p.sharedWithC.Load() {
		w.park(latch, timeout)
	} else if goruntime.SleepWithoutP(latch, latchSleptOn, timeout) > longWaitForP {
		p.parkUntil.Store(max(parkUntil, int64(goruntime.Now())+int64(parkingSpell)))
	}
}

func (w *worker) park(latch *uint32, timeout time.Duration) {
	if !atomic.CompareAndSwapUint32(latch, latchSleptOn, latchInHost) {
		return
	}
	if timeout != math.MaxInt64 {
		if w.timer == nil {
			w.timer = time.NewTimer(timeout)
		}
		w.timer.Reset(timeout)
		defer w.timer.Stop()
		select {
		case <-w.woken:
			return
		case <-w.timer.C:
			if atomic.CompareAndSwapUint32(latch, latchInHost, latchSleptOn) {
				return
			}
		}
	}
	<-w.woken
}

// A worker is in the task table so that C can name it, and finishing it ends its park.
func (*worker) run() error { return nil }

func (w *worker) finish(handle, error) ending {
	raceHide()
	defer raceUnhide()
	w.woken <- struct{}{}
	return wokeGoroutine
}
