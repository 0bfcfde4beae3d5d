// Native runs the C tasks of the scenario that its argument names. A profile goes to standard output.
package main

// void faulting_task(void *null);
// void busy_task(void *unused);
import "C"

import (
	"context"
	"log"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"unsafe"

	"github.com/tpool/tpool"
	_ "github.com/tpool/tpool/symbolize"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// newPool returns once every thread has entered Go.
func newPool(threads int) *tpool.Pool {
	pool, err := tpool.New(tpool.Config{Parallelism: threads, MinThreads: threads})
	check(err)
	check(pool.Broadcast(context.Background(), func() error { return nil }))
	return pool
}

func runAndClose(pool *tpool.Pool, task unsafe.Pointer, count int) {
	for range count {
		check(pool.GoNative(task, nil))
	}
	check(pool.Close())
}

func churn() {
	for round := range 500 {
		runAndClose(newPool(4), C.busy_task, 1)
		if round%20 == 0 {
			runtime.GC()
		}
	}
}

func main() {
	if os.Args[1] == "fault" {
		runAndClose(newPool(1), C.faulting_task, 1)
		return
	}
	check(pprof.StartCPUProfile(os.Stdout))
	defer pprof.StopCPUProfile()
	pool := newPool(1)
	var churning sync.WaitGroup
	defer churning.Wait()
	if os.Args[1] == "churn" {
		// Go may not sample these threads, but their profiling signals land at every point of a thread's life.
		churning.Go(churn)
	}
	runAndClose(pool, C.busy_task, 1000)
}
