package tpool_test

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

// A history records, by thread, the letters of what happened there.
type history struct {
	mu      sync.Mutex
	threads map[int]string
}

func (h *history) note(letter string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.threads == nil {
		h.threads = map[int]string{}
	}
	h.threads[threadID()] += letter
}

// hooks notes "(" at each thread's start and ")" at its stop.
func (h *history) hooks() tpool.ThreadConfig {
	return tpool.ThreadConfig{
		OnStart: func() error {
			h.note("(")
			return nil
		},
		OnStop: func() { h.note(")") },
	}
}

func (h *history) assertEach(t *testing.T, pattern string) {
	t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	assert.NotEmpty(t, h.threads)
	for tid, letters := range h.threads {
		assert.Regexp(t, "^"+pattern+"$", letters, "thread %d", tid)
	}
}

func TestHooksArePairedThroughGrowthRetirementResizeAndClose(t *testing.T) {
	var h history
	pool := newPool(t, tpool.Config{Parallelism: 2, IdleTimeout: time.Millisecond, Thread: h.hooks()})
	for _, parallelism := range []int{2, 5, 1, 3} {
		awaitThreads(t, pool, 1)
		require.NoError(t, pool.Resize(parallelism))
		onThreads(t, pool, 6, func() { h.note("t") })
	}
	require.NoError(t, pool.Close())
	h.assertEach(t, `\(t*\)`)
	assert.Greater(t, len(h.threads), 6)
}

func TestConstructorWaitsForItsThreadsHooks(t *testing.T) {
	var h history
	newPool(t, tpool.Config{Parallelism: 1, MinThreads: 4, Thread: h.hooks()})
	newLane(t, tpool.LaneConfig{Thread: h.hooks()})
	h.assertEach(t, `\(`)
	assert.Len(t, h.threads, 5)
}

func TestConstructorReturnsTheFailureOfOnStart(t *testing.T) {
	for _, test := range []struct {
		failure func() error
		want    error
	}{{fail, errBoom}, {explode, errBoom}, {goexit, tpool.ErrGoexit}} {
		var h history
		var starts atomic.Int64
		thread := h.hooks()
		thread.OnStart = func() error {
			if starts.Add(1) >= 3 {
				h.note("x")
				return test.failure()
			}
			h.note("(")
			return nil
		}
		assert.ErrorIs(t, errorOf(tpool.New(tpool.Config{MinThreads: 3, Thread: thread})), test.want)
		assert.ErrorIs(t, errorOf(tpool.NewLane(tpool.LaneConfig{Thread: thread})), test.want)
		h.assertEach(t, `(\(\)|x)`)
		for tid := range h.threads {
			awaitThreadGone(t, tid)
		}
	}
}

func TestLaterFailureOfOnStartOnlyMeansFewerWorkers(t *testing.T) {
	var failing atomic.Bool
	var failures, ran atomic.Int64
	pool := newPool(t, tpool.Config{Parallelism: 3, Thread: tpool.ThreadConfig{OnStart: func() error {
		if !failing.Load() {
			return nil
		}
		failures.Add(1)
		return errBoom
	}}})
	failing.Store(true)
	wake := park(t, pool)
	require.NoError(t, errorOf(pool.GoBatch(slices.Repeat([]func(){func() { ran.Add(1) }}, 100))))
	require.True(t, poll(func() bool { return failures.Load() > 0 }))
	wake()
	require.NoError(t, pool.Wait())
	assert.EqualValues(t, 100, ran.Load())

	failing.Store(false)
	requireBalanced(t, pool, 3)
}

func TestCloseOutlivesAFailureOfOnStop(t *testing.T) {
	panics := make(chan error, 1)
	config := tpool.Config{Parallelism: 1, MaxThreads: 1, OnPanic: func(p *tpool.PanicError) { panics <- p }}
	config.Thread.OnStop = plain(t, explode)
	require.NoError(t, newPool(t, config).Close())
	assertPanicked(t, receive(t, panics))

	config.Thread.OnStop = runtime.Goexit
	require.NoError(t, newPool(t, config).Close())
}
