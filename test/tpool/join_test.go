package tpool_test

import (
	"errors"
	"io"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

// joinTree calls leaf n times through a balanced tree of joins.
func joinTree(ex tpool.Executor, n int, leaf func()) error {
	if n == 1 {
		leaf()
		return nil
	}
	return tpool.Join(ex,
		func() error { return joinTree(ex, n/2, leaf) },
		func() error { return joinTree(ex, n-n/2, leaf) })
}

func TestJoinRunsEachHalfOnceWithinTheLimit(t *testing.T) {
	onEach(t, everyKind, twoAtATime, func(t *testing.T, ex tpool.Executor) {
		const n = 2000
		var leaves atomic.Int64
		var running gauge
		tree := func() error {
			return joinTree(ex, n, func() {
				assert.True(t, ex.Current())
				if leaves.Add(1)%100 == 0 {
					tpool.Blocking(runtime.Gosched)
				}
				running.visit()
			})
		}
		require.NoError(t, tree())
		require.NoError(t, ex.Do(background, tree))
		assert.EqualValues(t, 2*n, leaves.Load())
		assert.LessOrEqual(t, running.highest(), 2)
	})
}

func TestEveryHalfStartsWhileAPermitIsFree(t *testing.T) {
	const width = 8
	onEach(t, limitedKinds, tpool.Config{Parallelism: width, NoOverdraft: true}, func(t *testing.T, ex tpool.Executor) {
		for range 20 {
			require.NoError(t, joinTree(ex, width, meeting(width)))
		}
	})
}

func TestBlockedHalfLetsTheOthersRun(t *testing.T) {
	onEach(t, lendingKinds, oneAtATime, func(t *testing.T, ex tpool.Executor) {
		const leaves = 32
		meet := meeting(leaves)
		require.NoError(t, joinTree(ex, leaves, func() { tpool.Blocking(meet) }))
		requireBalanced(t, ex, 1)
	})
}

func TestJoinPrefersTheFirstHalfsError(t *testing.T) {
	assert.Equal(t, io.EOF, tpool.Join(strictPool(t, 2), func() error { return io.EOF }, fail))
}

func TestJoinOutlastsTheOtherHalfOfAFailure(t *testing.T) {
	for name, test := range map[string]struct {
		failure func() error
		want    error
	}{"error": {fail, errBoom}, "panic": {explode, errBoom}, "Goexit": {goexit, tpool.ErrGoexit}} {
		t.Run(name, func(t *testing.T) {
			onEach(t, everyKind, oneAtATime, func(t *testing.T, ex tpool.Executor) {
				assert.ErrorIs(t, tpool.Join(ex, test.failure, test.failure), test.want)
				ran := newGate(t)
				assert.ErrorIs(t, tpool.Join(ex, test.failure, func() error {
					ran.open()
					return nil
				}), test.want)
				assert.True(t, ran.isOpen())
			})
			t.Run("stolen", func(t *testing.T) {
				pool := strictPool(t, 2)
				meet, finished := meeting(2), false
				failing := func() error {
					meet()
					return test.failure()
				}
				assert.ErrorIs(t, tpool.Join(pool, failing, func() error {
					meet()
					awaitStats(t, pool, func(s tpool.Stats) bool { return s.Blocked == 1 })
					finished = true
					return nil
				}), test.want)
				assert.True(t, finished)

				meet = meeting(2)
				assert.ErrorIs(t, tpool.Join(pool, func() error {
					meet()
					return nil
				}, failing), test.want)
				requireBalanced(t, pool, 2)
			})
		})
	}
}

func TestDegenerateTreeOfJoins(t *testing.T) {
	onEach(t, everyKind, twoAtATime, func(t *testing.T, ex tpool.Executor) {
		const depth = 10_000
		var leaves atomic.Int64
		leaf := func() error {
			leaves.Add(1)
			return nil
		}
		left, right := leaf, leaf
		for range depth {
			deepLeft, deepRight := left, right
			left = func() error { return tpool.Join(ex, deepLeft, leaf) }
			right = func() error { return tpool.Join(ex, leaf, deepRight) }
		}
		require.NoError(t, errors.Join(left(), right()))
		assert.EqualValues(t, 2*(depth+1), leaves.Load())
	})
}

// The owner of a stolen half runs the parts that its thief forks, and one of those may call Goexit.
func TestGoexitInAPartOfAStolenHalf(t *testing.T) {
	pool := strictPool(t, 2)
	for range 20 {
		stolen, parted, finished := meeting(2), meeting(2), false
		assert.ErrorIs(t, tpool.Join(pool, infallible(stolen), func() error {
			defer func() { finished = true }()
			return tpool.Join(pool, infallible(func() {
				stolen()
				parted()
			}), func() error {
				parted()
				return goexit()
			})
		}), tpool.ErrGoexit)
		assert.True(t, finished)
	}
	requireBalanced(t, pool, 2)
}
