package tpool_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

// A starter starts fn on an executor, and returns the wait for it.
type starter func(ex tpool.Executor, fn func() error) func() error

func startAsFuture(ex tpool.Executor, fn func() error) func() error {
	future := submit(background, ex, fn)
	return func() error { return errorOf(future.Wait()) }
}

func startInGroup(ex tpool.Executor, fn func() error) func() error {
	group, _ := tpool.NewGroup(background, ex)
	group.Go(fn)
	return group.Wait
}

func assertOneDeadlock(t *testing.T, results <-chan error, n int) {
	t.Helper()
	failed := 0
	for range n {
		if err := receive(t, results); err != nil {
			assert.ErrorIs(t, err, tpool.ErrDeadlock)
			failed++
		}
	}
	assert.Equal(t, 1, failed)
}

func TestOneWaitOfARingFails(t *testing.T) {
	for name, starters := range map[string][]starter{
		"futures": {startAsFuture, startAsFuture},
		"groups":  {startInGroup, startInGroup},
		"mixed":   {startAsFuture, startInGroup, startAsFuture},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, everyKind, oneAtATime, func(t *testing.T, ex tpool.Executor) {
				n, pool := len(starters), strictPool(t, 2)
				ring, results := make([]func() error, n), make(chan error, n)
				meet := meeting(n + 1)
				for i, start := range starters {
					ring[i] = start([]tpool.Executor{ex, pool, pool}[i], infallible(func() {
						meet()
						results <- ring[(i+1)%n]()
					}))
				}
				meet()
				assertOneDeadlock(t, results, n)
			})
		})
	}
}

func TestCycleSparesTheWaitWithADeadline(t *testing.T) {
	pool := strictPool(t, 2)
	ctx, cancel := context.WithTimeout(background, patience)
	defer cancel()
	for first := range 2 {
		var timed, endless *tpool.Future[struct{}]
		turns := [2]gate{newGate(t), newGate(t)}
		timed = submit(background, pool, func() error {
			turns[0].pass()
			return errorOf(endless.WaitContext(ctx))
		})
		endless = submit(background, pool, infallible(func() {
			turns[1].pass()
			assert.ErrorIs(t, errorOf(timed.Wait()), tpool.ErrDeadlock)
		}))
		awaitLoad(t, pool, load{running: 2})
		turns[first].open()
		awaitLoad(t, pool, load{running: 1, blocked: 1})
		turns[1-first].open()
		require.NoError(t, errorOf(timed.Wait()))
		require.NoError(t, pool.Wait())
	}
}

func TestCycleThroughAStolenHalfSparesTheJoin(t *testing.T) {
	pool, lane := strictPool(t, 2), newLane(t, tpool.LaneConfig{})
	stolen := newGate(t)
	require.NoError(t, receive(t, async(func() error {
		return lane.Do(background, func() error {
			return tpool.Join(pool, infallible(stolen.pass), infallible(func() {
				stolen.open()
				assert.ErrorIs(t, lane.Do(background, mustNotRun(t)), tpool.ErrDeadlock)
			}))
		})
	})))
}

func TestLongWaitsWithoutACycleDoNotFail(t *testing.T) {
	const length = 12
	executors := []tpool.Executor{strictPool(t, 1), strictPool(t, 1)}
	end := newGate(t)
	last := infallible(end.passBlocking)
	for i := range length {
		ex := executors[i%2]
		last = []starter{startAsFuture, startInGroup, startAsFuture}[i%3](ex, last)
		awaitLoad(t, ex, load{blocked: i/2 + 1})
	}
	time.Sleep(severalDelays)
	end.open()
	require.NoError(t, receive(t, async(last)))
}

func TestStolenHalvesCallBackIntoTheirOwnersFullView(t *testing.T) {
	pool := strictPool(t, 4)
	view := limitInFlight(t, pool, 2)
	meet := meeting(4)
	group, _ := tpool.NewGroup(background, view)
	for range 2 {
		group.Go(func() error {
			return tpool.For(background, pool, 2, func(int, int) {
				meet()
				assert.NoError(t, view.Do(background, succeed))
			}, tpool.WithGrain(1, 1))
		})
	}
	require.NoError(t, receive(t, async(group.Wait)))
	requireBalanced(t, view, 2)
}
