package tpool_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

func noting(h *history, letter string) func() error {
	return func() error {
		h.note(letter)
		return nil
	}
}

func TestBroadcastRunsOnceOnEachThreadWithinTheCap(t *testing.T) {
	var h history
	pool := newPool(t, tpool.Config{Parallelism: 2, MinThreads: 6, MaxThreads: 6, NoOverdraft: true, Thread: h.hooks()})
	var running gauge
	broadcast := func() error {
		return pool.Broadcast(background, func() error {
			running.visit()
			h.note("b")
			return nil
		})
	}
	for range 10 {
		require.NoError(t, broadcast())
		require.NoError(t, pool.Do(background, broadcast))
	}
	h.assertEach(t, `\(b{20}`)
	assert.LessOrEqual(t, running.highest(), 2)
}

func TestBroadcastWaitsForAThreadToFinishItsTask(t *testing.T) {
	var h history
	pool := newPool(t, tpool.Config{Parallelism: 2, MinThreads: 2, MaxThreads: 2})
	wake, reached := newGate(t), newGate(t)
	startTask(t, pool, func() {
		h.note("<")
		wake.passBlocking()
		h.note(">")
	})
	result := async(func() error {
		return pool.Broadcast(background, func() error {
			h.note("b")
			reached.open()
			return nil
		})
	})
	receive(t, reached.opened)
	wake.open()
	require.NoError(t, receive(t, result))
	h.assertEach(t, "(<>)?b")
	assert.Len(t, h.threads, 2)
}

func TestBroadcastReturnsTheFirstFailureAfterAll(t *testing.T) {
	pool := newPool(t, tpool.Config{Parallelism: 1, MinThreads: 3, MaxThreads: 3, NoOverdraft: true})
	for want, failure := range map[error]func() error{errBoom: explode, tpool.ErrGoexit: goexit} {
		var calls atomic.Int64
		assert.ErrorIs(t, pool.Broadcast(background, func() error {
			if calls.Add(1) == 1 {
				return failure()
			}
			return io.EOF
		}), want)
		assert.EqualValues(t, 3, calls.Load())
	}
	requireBalanced(t, pool, 1)
}

func TestBroadcastLeavesOutThreadsThatHaveNotBegunWhenItsContextEnds(t *testing.T) {
	pool := newPool(t, tpool.Config{Parallelism: 2, MinThreads: 2, MaxThreads: 2})
	release := occupy(t, pool)
	ctx, cancel := context.WithCancel(background)
	var calls atomic.Int64
	assert.ErrorIs(t, pool.Broadcast(ctx, func() error {
		calls.Add(1)
		cancel()
		return nil
	}), context.Canceled)
	release()
	requireBalanced(t, pool, 2)
	assert.EqualValues(t, 1, calls.Load())
}

func TestBroadcastFinishesWhileThreadsComeAndGo(t *testing.T) {
	pool := newPool(t, tpool.Config{Parallelism: 2, IdleTimeout: 50 * time.Microsecond})
	repeatInBackground(t, func() { onThreads(t, pool, 4, nothing) })
	for range 100 {
		var h history
		require.NoError(t, pool.Broadcast(background, noting(&h, "b")))
		h.assertEach(t, "b")
	}
}
