package tpool_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

func onDetectingPools(t *testing.T, test func(*testing.T, *tpool.Pool)) {
	t.Run("shared", func(t *testing.T) { test(t, tpool.Default()) })
	for name, config := range map[string]tpool.Config{"unset": {}, "asked": {Parallelism: 1, DetectBlocking: true}} {
		t.Run(name, func(t *testing.T) { test(t, newPool(t, config)) })
	}
}

func TestPipelineWithMoreStagesThanPermitsFinishes(t *testing.T) {
	onDetectingPools(t, func(t *testing.T, pool *tpool.Pool) {
		stages := pool.Stats().Limit + 3
		group, _ := tpool.NewGroup(background, pool)
		head := make(chan int)
		tail := head
		for range stages {
			in, out := tail, make(chan int)
			tail = out
			group.Go(infallible(func() {
				defer close(out)
				for value := range in {
					out <- value + 1
				}
			}))
		}
		group.Go(infallible(func() {
			defer close(head)
			for range 50 {
				head <- 0
			}
		}))
		sum := 0
		group.Go(infallible(func() {
			for value := range tail {
				sum += value
			}
		}))
		require.NoError(t, receive(t, async(group.Wait)))
		assert.Equal(t, 50*stages, sum)
	})
}

func TestTasksThatCallThroughAGoroutineFinish(t *testing.T) {
	onDetectingPools(t, func(t *testing.T, pool *tpool.Pool) {
		permits := pool.Stats().Limit
		meet := meeting(permits)
		group, _ := tpool.NewGroup(background, pool)
		for range permits {
			group.Go(func() error {
				meet()
				return <-async(func() error { return pool.Do(background, succeed) })
			})
		}
		require.NoError(t, receive(t, async(group.Wait)))
	})
}

func TestNamedLimitsHoldAndShowTheirSleepers(t *testing.T) {
	for name, build := range map[string]func(*testing.T) tpool.Executor{
		"Parallelism":  func(t *testing.T) tpool.Executor { return newPool(t, tpool.Config{Parallelism: 1}) },
		"NoOverdraft":  func(t *testing.T) tpool.Executor { return newPool(t, tpool.Config{NoOverdraft: true}) },
		"LimitRunning": func(t *testing.T) tpool.Executor { return limitRunning(t, newPool(t, tpool.Config{}), 1) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ex := build(t)
			limit := ex.Stats().Limit
			for range limit {
				occupy(t, ex)
			}
			require.NoError(t, ex.Go(nothing))
			awaitStats(t, ex, func(s tpool.Stats) bool { return s.Asleep > time.Duration(limit)*severalDelays })
			assert.Equal(t, load{running: limit, queued: 1}, loadOf(ex.Stats()))
		})
	}
}

func TestBusyGoroutinesCauseNoOverdraft(t *testing.T) {
	view := limitRunning(t, newPool(t, tpool.Config{Parallelism: 2}), 1)
	var busy sync.WaitGroup
	defer busy.Wait()
	stop := newGate(t)
	defer stop.open()
	wake := park(t, view)
	inTask(t, view, func() {
		wake()
		for range 8 * runtime.GOMAXPROCS(0) {
			busy.Add(1)
			go func() {
				defer busy.Done()
				for !stop.isOpen() {
					continue
				}
			}()
		}
		for start := time.Now(); time.Since(start) < 3*severalDelays; {
			runtime.Gosched()
		}
		stop.open()
	})
	assert.Zero(t, view.Stats().Overdrafts)
}

func TestLockOwnerThatWaitsForAViewIsRescued(t *testing.T) {
	for name, waitFor := range map[string]func(*tpool.View) error{
		"Wait":  (*tpool.View).Wait,
		"Close": (*tpool.View).Close,
		"room":  func(view *tpool.View) error { return view.Go(nothing) },
	} {
		t.Run(name, func(t *testing.T) {
			pool := newPool(t, tpool.Config{Parallelism: 1})
			view := limitRunning(t, pool, 1, tpool.WithQueueSize(1))
			var mu sync.Mutex
			locked, queued := newGate(t), newGate(t)
			startTask(t, strictPool(t, 1), func() {
				mu.Lock()
				defer mu.Unlock()
				locked.open()
				queued.pass()
				assert.NoError(t, waitFor(view))
			})
			locked.pass()
			startTask(t, pool, func() {
				mu.Lock()
				defer mu.Unlock()
			})
			require.NoError(t, view.TryGo(nothing))
			queued.open()
			require.NoError(t, receive(t, async(pool.Wait)))
			assert.Positive(t, pool.Stats().Overdrafts)
		})
	}
}

func TestRecursionThroughWaitContextFinishes(t *testing.T) {
	pool := newPool(t, tpool.Config{Parallelism: 2})
	ctx, cancel := context.WithTimeout(background, patience)
	defer cancel()
	var fib func(n int) *tpool.Future[int]
	fib = func(n int) *tpool.Future[int] {
		return tpool.Submit(ctx, pool, func(context.Context) (int, error) {
			if n < 2 {
				return n, nil
			}
			left, right := fib(n-1), fib(n-2)
			a, errA := left.WaitContext(ctx)
			b, errB := right.WaitContext(ctx)
			return a + b, errors.Join(errA, errB)
		})
	}
	got, err := fib(15).WaitContext(ctx)
	require.NoError(t, err)
	assert.Equal(t, 610, got)
}

func TestCancelledWorkHoldsNoPlace(t *testing.T) {
	onEach(t, everyKind, queueOfOne, func(t *testing.T, ex tpool.Executor) {
		release := occupy(t, ex)
		for _, name := range []string{"Future", "Do", "Future", "Do"} {
			ctx, cancel := context.WithCancel(background)
			result := async(func() error { return waits[name](ctx, ex, mustNotRun(t)) })
			awaitLoad(t, ex, load{running: 1, queued: 1})
			cancel()
			require.ErrorIs(t, receive(t, result), context.Canceled)
			awaitLoad(t, ex, load{running: 1})
		}
		require.NoError(t, ex.TryGo(nothing))
		release()
		requireBalanced(t, ex, 1)
	})
}
