package tpool_test

import (
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
	"github.com/tpool/tpool/internal/ctest"
)

// onThreads runs fn on n threads of a pool at once, which takes spare ones beyond its Parallelism.
func onThreads(t *testing.T, pool *tpool.Pool, n int, fn func()) {
	t.Helper()
	meet := meeting(n)
	task := func() {
		fn()
		tpool.Blocking(meet)
	}
	require.NoError(t, errorOf(pool.GoBatch(slices.Repeat([]func(){task}, n))))
	require.NoError(t, pool.Wait())
}

func awaitThreads(t *testing.T, ex tpool.Executor, n int) {
	t.Helper()
	awaitStats(t, ex, func(s tpool.Stats) bool { return s.Threads == n })
}

func TestSettingsApplyToEveryThread(t *testing.T) {
	needLinuxBackEnd(t)
	cpus := affinityOf(t, 0)
	thread := tpool.ThreadConfig{Name: "a-name-of-over-15-bytes", CPUs: cpus[len(cpus)-1:], Nice: 19}
	check := func() {
		assert.Equal(t, "a-name-of-over-", threadStatus(threadID(), "Name"))
		assert.Equal(t, thread.CPUs, affinityOf(t, 0))
		nice, err := niceOf(threadID())
		assert.NoError(t, err)
		assert.Equal(t, 19, nice)
	}
	thread.OnStart = func() error {
		check()
		return nil
	}
	inTask(t, newLane(t, tpool.LaneConfig{Thread: thread}), check)
	onThreads(t, newPool(t, tpool.Config{Parallelism: 1, Thread: thread}), 3, check)
}

func TestCPUPerPermit(t *testing.T) {
	needLinuxBackEnd(t)
	cpus := affinityOf(t, 0)
	cpus = cpus[:min(len(cpus), 4)]
	pool := newPool(t, tpool.Config{
		Parallelism: len(cpus), NoOverdraft: true, Thread: tpool.ThreadConfig{CPUs: cpus, CPUPerPermit: true},
	})
	for range 20 {
		var used journal[[]int]
		blocked, running := meeting(len(cpus)), meeting(len(cpus))
		require.NoError(t, joinTree(pool, len(cpus), func() {
			tpool.Blocking(blocked) // the permit that comes back may be another
			running()
			used.add(affinityOf(t, 0))
		}))
		require.ElementsMatch(t, cpus, slices.Concat(used.list()...))
	}
}

func TestRefusedNiceIsAnError(t *testing.T) {
	needLinuxBackEnd(t)
	isolated(t, func() {
		const nobody = 65534
		require.NoError(t, forbidLowerNice())
		if os.Geteuid() == 0 && syscall.Seteuid(nobody) != nil {
			t.Skip("cannot give up the privilege")
		}
		err := errorOf(tpool.NewLane(tpool.LaneConfig{Thread: tpool.ThreadConfig{Nice: -20}}))
		assert.ErrorContains(t, err, "Thread.Nice")
		assert.ErrorIs(t, err, os.ErrPermission)
	})
}

func TestCTaskHasItsStackOnEveryThread(t *testing.T) {
	isolated(t, func() {
		pool := strictPool(t, 1)
		state := newState(t, pool)
		for i := range 3 {
			require.NoError(t, pool.GoNative(ctest.UseStack, state.Arg()))
			require.True(t, poll(func() bool { return state.Ran() == i+1 }))
			park(t, pool)
		}
	})
}

func TestStackSizeIsApplied(t *testing.T) {
	output, err := runChild(t, func() {
		lane := newLane(t, tpool.LaneConfig{Thread: tpool.ThreadConfig{StackSize: 2 << 20}})
		require.Zero(t, newState(t, lane).Do(ctest.UseStack))
	})
	require.Error(t, err)
	fault := "SIGSEGV"
	if runtime.GOOS == "darwin" {
		fault += "|SIGBUS" // its signal for a guard page
	}
	assert.Regexp(t, fault, output)
}

func TestGoTaskOutgrowsTheSmallestCStack(t *testing.T) {
	lane := newLane(t, tpool.LaneConfig{Thread: tpool.ThreadConfig{StackSize: 64 << 10}})
	var descend func(depth int) error
	descend = func(depth int) error {
		if depth == 0 {
			return errBoom
		}
		return lane.Do(background, func() error { return descend(depth - 1) })
	}
	assert.Equal(t, errBoom, descend(5000))
}

func TestSpareThreadsRetireDownToMinThreads(t *testing.T) {
	pool := newPool(t, tpool.Config{Parallelism: 4, MinThreads: 2, IdleTimeout: time.Millisecond})
	require.Equal(t, 2, pool.Stats().Threads)
	for range 10 {
		onThreads(t, pool, 8, nothing)
		awaitThreads(t, pool, 2)
	}
	requireBalanced(t, pool, 4)
}

func TestSpareThreadsAreReused(t *testing.T) {
	const threads = 5
	pool := newPool(t, tpool.Config{Parallelism: 1, IdleTimeout: time.Hour})
	for range 50 {
		onThreads(t, pool, threads, nothing)
	}
	assert.LessOrEqual(t, pool.Stats().Threads, 2*threads)
}
