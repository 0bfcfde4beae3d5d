package tpool_test

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

func assertPanicked(t *testing.T, err error) {
	t.Helper()
	var p *tpool.PanicError
	if assert.ErrorAs(t, err, &p) {
		assert.Equal(t, errBoom, p.Value)
		assert.Contains(t, string(p.Stack), "tpool_test.explode")
		assert.ErrorIs(t, err, errBoom)
	}
}

func TestPanicReachesTheWaiter(t *testing.T) {
	config := oneAtATime
	config.OnPanic = func(p *tpool.PanicError) { t.Errorf("OnPanic got a panic that has a waiter: %v", p) }
	onEach(t, everyKind, config, func(t *testing.T, ex tpool.Executor) {
		withEachWait(t, func(t *testing.T, wait wait) {
			assertPanicked(t, wait(ex, explode))
			inTask(t, ex, func() { assertPanicked(t, wait(ex, explode)) })
			requireBalanced(t, ex, 1)
		})
	})
}

func TestPanicErrorOfAPlainValue(t *testing.T) {
	pool := strictPool(t, 1)
	err := pool.Do(background, func() error { panic("out of cheese") })
	assert.EqualError(t, err, "tpool: task panicked: out of cheese")
	assert.NoError(t, errors.Unwrap(err))

	var nilPanic *runtime.PanicNilError
	assert.ErrorAs(t, pool.Do(background, func() error { panic(nil) }), &nilPanic)
}

func TestNilDereferenceIsAnOrdinaryPanic(t *testing.T) {
	var nowhere *error
	var fault runtime.Error
	assert.ErrorAs(t, strictPool(t, 1).Do(background, func() error { return *nowhere }), &fault)
}

func TestFailureInNestedSectionsAndViewsLeavesCountsBalanced(t *testing.T) {
	pool := strictPool(t, 3)
	outer := limitInFlight(t, pool, 2)
	inner := limitRunning(t, outer, 1)
	for want, failure := range map[error]func() error{errBoom: explode, tpool.ErrGoexit: goexit} {
		assert.ErrorIs(t, outer.Do(background, func() (err error) {
			tpool.Blocking(func() {
				err = inner.Do(background, func() (err error) {
					tpool.Blocking(func() { tpool.Blocking(func() { err = failure() }) })
					return err
				})
			})
			return err
		}), want)
		requireBalanced(t, inner, 1)
		requireBalanced(t, outer, 2)
		requireBalanced(t, pool, 3)
	}
}

func TestPanicWithNoWaiterGoesToOnPanic(t *testing.T) {
	panics := make(chan error, 1)
	config := oneAtATime
	config.OnPanic = func(p *tpool.PanicError) { panics <- p }
	onEach(t, everyKind, config, func(t *testing.T, ex tpool.Executor) {
		task := plain(t, explode)
		for _, submit := range []func(func()) error{
			ex.Go, ex.TryGo,
			func(fn func()) error { return ex.GoContext(background, fn) },
			func(fn func()) error { return errorOf(ex.GoBatch([]func(){fn})) },
		} {
			require.NoError(t, submit(task))
			require.NoError(t, ex.Wait())
			require.Len(t, panics, 1)
			assertPanicked(t, <-panics)
		}
		requireBalanced(t, ex, 1)
	})
}

func TestPanicWithNoWaiterOrHandlerEndsTheProgram(t *testing.T) {
	for name, handler := range map[string]func(*tpool.PanicError){
		"no handler":        nil,
		"panicking handler": func(p *tpool.PanicError) { panic(explode()) },
	} {
		t.Run(name, func(t *testing.T) {
			output := outputOfFailure(t, func() {
				pool := newPool(t, tpool.Config{OnPanic: handler})
				require.NoError(t, pool.Go(plain(t, explode)))
				require.NoError(t, pool.Wait())
			})
			assert.Regexp(t, "panic: .*boom", output)
			assert.Contains(t, output, "tpool_test.explode")
			assert.NotContains(t, output, childFinished)
		})
	}
}

func TestGoexitReachesTheWaiter(t *testing.T) {
	isolated(t, func() {
		for _, k := range everyKind {
			ex := k.build(t, oneAtATime)
			for name, wait := range waits {
				deferred := false
				assert.ErrorIs(t, wait(background, ex, func() error {
					defer func() { deferred = true }()
					return goexit()
				}), tpool.ErrGoexit, "%s on %s", name, k.name)
				assert.True(t, deferred)
			}
			requireBalanced(t, ex, 1)
		}
	})
}

func TestGoexitWithNoWaiterJustEndsTheTask(t *testing.T) {
	isolated(t, func() {
		lane := newLane(t, tpool.LaneConfig{})
		tid := threadOf(t, lane)
		require.NoError(t, lane.Go(runtime.Goexit))
		assert.Equal(t, tid, threadOf(t, lane))
		requireBalanced(t, lane, 1)
		require.NoError(t, lane.Close())
		awaitThreadGone(t, tid)
	})
}

func TestGoexitInInlineWorkEndsItsWaiter(t *testing.T) {
	onEach(t, everyKind, oneAtATime, func(t *testing.T, ex tpool.Executor) {
		withEachWait(t, func(t *testing.T, wait wait) {
			assert.ErrorIs(t, ex.Do(background, func() error {
				return fmt.Errorf("the waiter went on after %v", wait(ex, goexit))
			}), tpool.ErrGoexit)
			requireBalanced(t, ex, 1)
		})
	})
}

func TestGoexitInAGroupEndsItsWaiterAfterTheSiblings(t *testing.T) {
	onEach(t, everyKind, oneAtATime, func(t *testing.T, ex tpool.Executor) {
		var finished atomic.Int64
		assert.ErrorIs(t, ex.Do(background, func() error {
			defer func() { assert.EqualValues(t, 3, finished.Load()) }()
			group, _ := tpool.NewGroup(background, ex)
			for range 3 {
				group.Go(goexit)
				group.Go(func() error {
					finished.Add(1)
					return nil
				})
			}
			return group.Wait()
		}), tpool.ErrGoexit)
		requireBalanced(t, ex, 1)
	})
}
