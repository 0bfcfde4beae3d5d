package tpool_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

func assertEndsAreDeadlocks(t *testing.T, ex tpool.Executor) {
	t.Helper()
	assert.ErrorIs(t, ex.Wait(), tpool.ErrDeadlock)
	assert.ErrorIs(t, ex.Close(), tpool.ErrDeadlock)
	assert.ErrorIs(t, ex.Shutdown(cancelledContext()), tpool.ErrDeadlock)
}

func TestEndingOnesOwnExecutorIsADeadlock(t *testing.T) {
	onEach(t, everyKind, twoAtATime, func(t *testing.T, ex tpool.Executor) {
		inTask(t, ex, func() {
			assertEndsAreDeadlocks(t, ex)
			tpool.Blocking(func() { assertEndsAreDeadlocks(t, ex) })
		})
		stillOpen := tpool.Submit(background, ex, func(ctx context.Context) (int, error) { return 0, ctx.Err() })
		assert.NoError(t, errorOf(stillOpen.Wait()))
	})
}

func TestEndingAnAncestorIsADeadlockButASiblingIsNot(t *testing.T) {
	pool := strictPool(t, 2)
	parent := limitRunning(t, pool, 2)
	view, sibling := limitInFlight(t, parent, 1), limitRunning(t, parent, 1)
	child := limitRunning(t, view, 1)
	inTask(t, view, func() {
		assertEndsAreDeadlocks(t, parent)
		assertEndsAreDeadlocks(t, pool)
		assert.NoError(t, errors.Join(sibling.Wait(), sibling.Close(), child.Wait(), child.Close()))
	})
	assert.NoError(t, view.Do(background, succeed))
}

func TestInlineTaskCannotEndItsWaitersView(t *testing.T) {
	pool := strictPool(t, 1)
	view := limitRunning(t, pool, 1)
	inTask(t, view, func() {
		inTask(t, limitRunning(t, view, 1), func() { assertEndsAreDeadlocks(t, view) })
	})
}

func TestWaitingForAnothersTaskOnOnesSerialExecutorIsADeadlock(t *testing.T) {
	onEach(t, serialKinds, oneAtATime, func(t *testing.T, ex tpool.Executor) {
		queued := newGate(t)
		var future *tpool.Future[struct{}]
		group, groupCtx := tpool.NewGroup(background, ex)
		startTask(t, ex, func() {
			queued.pass()
			assert.ErrorIs(t, errorOf(future.Wait()), tpool.ErrDeadlock)
			assert.ErrorIs(t, errorOf(future.WaitContext(t.Context())), tpool.ErrDeadlock)
			assert.ErrorIs(t, group.Wait(), tpool.ErrDeadlock)
			assert.NoError(t, groupCtx.Err())
		})
		future = submit(background, ex, fail)
		group.Go(succeed)
		queued.open()
		require.NoError(t, ex.Wait())
		assert.Equal(t, errBoom, errorOf(future.Wait()))
		assert.NoError(t, group.Wait())
	})
}

func TestWaitingForAnothersTaskIsFineElsewhere(t *testing.T) {
	onEach(t, lendingKinds, oneAtATime, func(t *testing.T, ex tpool.Executor) {
		futures := make(chan *tpool.Future[struct{}], 1)
		startTask(t, ex, func() { assert.Equal(t, errBoom, errorOf((<-futures).Wait())) })
		futures <- submit(background, ex, fail)
		require.NoError(t, ex.Wait())
	})
}

func TestSerialWaiterRunsItsOwnTaskOutOfOrder(t *testing.T) {
	onEach(t, serialKinds, oneAtATime, func(t *testing.T, ex tpool.Executor) {
		var order []string
		inTask(t, ex, func() {
			assert.NoError(t, ex.Go(func() { order = append(order, "earlier") }))
			assert.NoError(t, errorOf(submit(background, ex, func() error {
				order = append(order, "awaited")
				return nil
			}).WaitContext(t.Context())))
		})
		require.NoError(t, ex.Wait())
		assert.Equal(t, []string{"awaited", "earlier"}, order)
	})
}

func TestCycleOfCallsThroughALaneIsADeadlock(t *testing.T) {
	onEach(t, everyKind, oneAtATime, func(t *testing.T, between tpool.Executor) {
		lane, last := newLane(t, tpool.LaneConfig{}), strictPool(t, 1)
		inTask(t, lane, func() {
			inTask(t, between, func() {
				assert.ErrorIs(t, lane.Do(background, mustNotRun(t)), tpool.ErrDeadlock)
				inTask(t, last, func() { assert.ErrorIs(t, lane.Do(background, mustNotRun(t)), tpool.ErrDeadlock) })
			})
		})
		inTask(t, between, func() { assert.NoError(t, lane.Do(background, succeed), "no cycle is left behind") })
	})
}

func TestLanesThatCallEachOtherAtOnceDoNotHang(t *testing.T) {
	a, b := newLane(t, tpool.LaneConfig{}), newLane(t, tpool.LaneConfig{})
	for range 200 {
		meet := meeting(2)
		call := func(from, to *tpool.Lane) *tpool.Future[struct{}] {
			return submit(background, from, func() error {
				meet()
				return to.Do(background, succeed)
			})
		}
		ab, ba := call(a, b), call(b, a)
		require.ErrorIs(t, errors.Join(errorOf(ab.Wait()), errorOf(ba.Wait())), tpool.ErrDeadlock)
	}
}

func TestCallingBackIntoAPoolIsNoDeadlock(t *testing.T) {
	pool, lane := strictPool(t, 1), newLane(t, tpool.LaneConfig{})
	inTask(t, pool, func() {
		inTask(t, lane, func() { assert.Equal(t, errBoom, pool.Do(background, fail)) })
	})
}
