package tpool_test

import (
	"cmp"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

// These tests share memory with no synchronisation but what the package promises, so that the race
// detector checks each promise. They avoid testify inside tasks, as its locks would order them.

// onEachAcrossThreads keeps the executor's threads changing, so that program order hides nothing.
func onEachAcrossThreads(t *testing.T, kinds []kind, parallelism int, test func(*testing.T, tpool.Executor)) {
	onEach(t, kinds, tpool.Config{Parallelism: parallelism, MinThreads: 4, NoOverdraft: true}, test)
}

func TestHandOffThroughASubmitAndAWait(t *testing.T) {
	onEachAcrossThreads(t, everyKind, 3, func(t *testing.T, ex tpool.Executor) {
		shared := 0
		increment := func() { shared++ }
		for _, submit := range []func() error{
			func() error { return ex.Go(increment) },
			func() error { return ex.TryGo(increment) },
			func() error { return ex.GoContext(t.Context(), increment) },
			func() error { return errorOf(ex.GoBatch([]func(){increment})) },
			func() error { return ex.Go(func() { _ = ex.Go(increment) }) },
		} {
			for range 20 {
				shared++
				require.NoError(t, errors.Join(submit(), ex.Wait()))
			}
		}
		require.NoError(t, errors.Join(ex.Go(increment), ex.Close()))
		assert.Equal(t, 201, shared)
	})
}

func TestHandOffThroughEachWait(t *testing.T) {
	onEachAcrossThreads(t, everyKind, 3, func(t *testing.T, ex tpool.Executor) {
		fromGoroutineAndTask(t, func(t *testing.T, call func(func() error) error) {
			shared := 0
			require.NoError(t, call(func() (err error) {
				for range 20 {
					for _, wait := range waits {
						shared++
						err = cmp.Or(err, wait(background, ex, infallible(func() { shared++ })))
					}
					<-submit(background, ex, infallible(func() { shared++ })).Done()
				}
				return err
			}))
			assert.Equal(t, 20*(2*len(waits)+1), shared)
		})
	})
}

func TestHandOffToAndFromAThief(t *testing.T) {
	onEachAcrossThreads(t, limitedKinds, 2, func(t *testing.T, ex tpool.Executor) {
		const rounds = 50
		halves := make([]int, 2)
		require.NoError(t, ex.Do(background, func() (err error) {
			for range rounds {
				// Each half writes before and after the meeting, so that the meeting orders neither.
				var meet func()
				half := func(i int) {
					halves[i]++
					meet()
					halves[i]++
				}
				group, _ := tpool.NewGroup(background, ex)
				for _, both := range []func() error{
					func() error { return tpool.Join(ex, infallible(func() { half(0) }), infallible(func() { half(1) })) },
					func() error { return tpool.For(background, ex, 2, eachIndex(half)) },
					func() error {
						group.Go(infallible(func() { half(0) }))
						group.Go(infallible(func() { half(1) }))
						return group.Wait()
					},
				} {
					meet = meeting(2)
					halves[0], halves[1] = halves[1], halves[0]
					err = cmp.Or(err, both())
				}
			}
			return err
		}))
		assert.Equal(t, []int{6 * rounds, 6 * rounds}, halves)
	})
}

func TestHandOffBetweenTheTasksOfASerialView(t *testing.T) {
	pool := newPool(t, tpool.Config{Parallelism: 3})
	serial := limitInFlight(t, pool, 1)
	below := limitRunning(t, serial, 5)
	shared := 0
	increment := func() { tpool.Blocking(func() { shared++ }) }
	for range 50 {
		for _, ex := range []tpool.Executor{serial, below} {
			require.NoError(t, pool.Go(func() { _ = ex.Go(increment) }))
			for _, wait := range waits {
				require.NoError(t, pool.Go(func() { _ = wait(background, ex, infallible(increment)) }))
			}
		}
	}
	require.NoError(t, pool.Wait())
	assert.Equal(t, 100*(len(waits)+1), shared)
}

func TestHandOffThroughHooksAndBroadcast(t *testing.T) {
	shared := 0
	increment := func() { shared++ }
	pool := newPool(t, tpool.Config{
		Parallelism: 1, MaxThreads: 1,
		Thread:  tpool.ThreadConfig{OnStart: infallible(increment), OnStop: increment},
		OnPanic: func(*tpool.PanicError) { increment() },
	})
	increment()
	require.NoError(t, pool.Broadcast(background, infallible(increment)))
	increment()
	require.NoError(t, errors.Join(pool.Go(func() { panic(errBoom) }), pool.Wait()))
	increment()
	require.NoError(t, pool.Close())
	assert.Equal(t, 7, shared)
}
