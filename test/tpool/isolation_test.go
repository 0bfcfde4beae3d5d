//go:build linux

package tpool_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/tpool/tpool"
)

// A trait is state of a thread that a thread cloned from it would inherit.
type trait struct {
	change func() error
	read   func(tid int) string // "" once the thread has gone
}

var traits = map[string]trait{
	"affinity": {
		func() error {
			var set unix.CPUSet
			if err := unix.SchedGetaffinity(0, &set); err != nil {
				return err
			}
			for cpu := 0; set.Count() > 1; cpu++ {
				set.Clear(cpu)
			}
			return unix.SchedSetaffinity(0, &set)
		},
		func(tid int) string { return threadStatus(tid, "Cpus_allowed_list") },
	},
	"nice": {
		func() error {
			nice, err := niceOf(unix.Gettid())
			return cmp.Or(err, unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), nice+1))
		},
		func(tid int) string {
			if nice, err := niceOf(tid); err == nil {
				return strconv.Itoa(nice)
			}
			return ""
		},
	},
	"network namespace": {
		func() error { return unix.Unshare(unix.CLONE_NEWNET) },
		func(tid int) string {
			namespace, _ := os.Readlink(fmt.Sprintf("/proc/self/task/%d/ns/net", tid))
			return namespace
		},
	},
}

// holdThreads takes n threads from the runtime until the test ends.
func holdThreads(t *testing.T, n int) {
	held := newGate(t)
	for range n {
		locked := make(chan struct{})
		go func() {
			runtime.LockOSThread()
			close(locked)
			held.pass()
		}()
		<-locked
	}
}

// spawnThreads makes the runtime and this package start threads, which stay until the test ends.
func spawnThreads(t *testing.T) {
	holdThreads(t, 16)
	runtime.GC()
	newLane(t, tpool.LaneConfig{})
	onThreads(t, newPool(t, tpool.Config{Parallelism: 2, IdleTimeout: time.Hour}), 4, nothing)
}

// assertNotInherited changes a trait of the calling thread, and looks for it on threads started from there.
func assertNotInherited(t *testing.T, trait trait) (skipped error) {
	self := unix.Gettid()
	before := trait.read(self)
	if err := trait.change(); err != nil {
		return err
	}
	changed := trait.read(self)
	if changed == before {
		return errors.New("the change has no effect on this machine")
	}
	spawnThreads(t)
	for _, tid := range threadIDs(t) {
		if tid != self {
			assert.NotEqual(t, changed, trait.read(tid), "thread %d, %s", tid, threadStatus(tid, "Name"))
		}
	}
	return nil
}

func TestThreadStateDoesNotSpread(t *testing.T) {
	origins := map[string]func(t *testing.T, fn func() error) error{
		"lane": func(t *testing.T, fn func() error) error { return newLane(t, tpool.LaneConfig{}).Do(background, fn) },
		"worker": func(t *testing.T, fn func() error) error {
			pool := strictPool(t, 1)
			return pool.Do(background, func() (err error) {
				tpool.Blocking(func() { err = fn() })
				return err
			})
		},
		"start hook": func(t *testing.T, fn func() error) (err error) {
			newLane(t, tpool.LaneConfig{Thread: tpool.ThreadConfig{OnStart: func() error {
				err = fn()
				return nil
			}}})
			return err
		},
		// The process's first executor is made there, and with it the thread that makes all workers.
		"locked goroutine": func(_ *testing.T, fn func() error) error {
			return <-async(func() error {
				runtime.LockOSThread()
				return fn()
			})
		},
	}
	for traitName, trait := range traits {
		for originName, origin := range origins {
			t.Run(traitName+" of a "+originName, func(t *testing.T) {
				isolated(t, func() {
					if err := origin(t, func() error { return assertNotInherited(t, trait) }); err != nil {
						t.Skip(err)
					}
				})
			})
		}
	}
}

func TestSpareThreadInheritsNothingFromTheTaskItReplaces(t *testing.T) {
	pool := strictPool(t, 1)
	state := func() []string {
		tid := unix.Gettid()
		return []string{traits["affinity"].read(tid), traits["nice"].read(tid), threadStatus(tid, "SigBlk")}
	}
	inTask(t, pool, func() {
		clean := state()
		assert.NoError(t, errors.Join(traits["affinity"].change(), traits["nice"].change()))
		blockSignal(t, unix.SIGURG)
		spare := make(chan []string)
		assert.NoError(t, pool.Go(func() { spare <- state() }))
		tpool.Blocking(func() { assert.Equal(t, clean, <-spare) })
	})
}

// The runtime starts threads whenever it has an idle P to fill, also as a worker enters or leaves Go.
// One cloned from a worker would have its name, and so its nice value, affinity and namespaces.
func TestRuntimeClonesNoThreadFromAStartingOrStoppingWorker(t *testing.T) {
	isolated(t, func() {
		runtime.GOMAXPROCS(8)
		repeatInBackground(t, runtime.GC)
		var workers journal[int]
		thread := tpool.ThreadConfig{Name: "not-inherited", OnStart: infallible(func() { workers.add(unix.Gettid()) })}
		for range 30 {
			pool := newPool(t, tpool.Config{Parallelism: 4, IdleTimeout: time.Microsecond, Thread: thread})
			onThreads(t, pool, 8, nothing)
			require.NoError(t, pool.Close())
			holdThreads(t, 4) // leaves the runtime no idle one to reuse
		}
		assert.Subset(t, workers.list(), threadsNamed(t, thread.Name))
	})
}
