package main

import (
	"log"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A virtual machine's host moves its CPUs, and what threads share then costs several times as much or as
// little. A round is near or far if the CPUs were so both before and after it.
const near, far, moved = "near", "far", "moved"

// Between CPUs that share a cache, a round trip takes about 100 ns; between others, 400 or more.
const farTrip = 250 * time.Nanosecond

func distanceDuring(before, after time.Duration) string {
	switch {
	case (before < farTrip) != (after < farTrip):
		return moved
	case before < farTrip:
		return near
	}
	return far
}

// roundTrip is the time that a cache line takes to go from this process's first CPU to its second and
// back, or 0 if it can use only one.
func roundTrip() time.Duration {
	const batches, tripsPerBatch = 51, 100
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		log.Fatal("sched_getaffinity: ", err)
	}
	if min(allowed.Count(), runtime.GOMAXPROCS(0)) < 2 {
		return 0
	}
	moves := new(struct { // side 0 moves when it is even, and side 1 when it is odd
		atomic.Int64
		_ [120]byte
	})
	var trips [2][batches]float64
	var wg sync.WaitGroup
	for side, cpu := 0, 0; side < 2; side, cpu = side+1, cpu+1 {
		for !allowed.IsSet(cpu) {
			cpu++
		}
		wg.Go(func() {
			confineTo(cpu)
			next := int64(side)
			for batch := range batches {
				start := time.Now()
				for range tripsPerBatch {
					for moves.Load() != next {
					}
					moves.Store(next + 1)
					next += 2
				}
				trips[side][batch] = float64(time.Since(start)) / tripsPerBatch
			}
		})
	}
	wg.Wait()
	return time.Duration(median(trips[0][:]))
}

// confineTo never unlocks the thread, so that it ends with the goroutine and no benchmark inherits its CPU.
func confineTo(cpu int) {
	runtime.LockOSThread()
	var only unix.CPUSet
	only.Set(cpu)
	if err := unix.SchedSetaffinity(0, &only); err != nil {
		log.Fatal("sched_setaffinity: ", err)
	}
}
