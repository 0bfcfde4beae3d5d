package tpool_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

// withAndWithoutCallers runs test with the settings of both sorts of pool.
func withAndWithoutCallers(t *testing.T, parallelism int, test func(*testing.T, tpool.Config)) {
	for name, anyThread := range map[string]bool{"own threads": false, "any thread": true} {
		t.Run(name, func(t *testing.T) {
			test(t, tpool.Config{Parallelism: parallelism, NoOverdraft: true, AnyThread: anyThread})
		})
	}
}

type indexRange struct{ lo, hi int }

// checkGrain has For and Reduce each cover n indices with ranges within the bounds.
func checkGrain(t *testing.T, ex tpool.Executor, n, least, most int) {
	t.Helper()
	grain := tpool.WithGrain(least, most)
	var ofFor journal[indexRange]
	require.NoError(t, tpool.For(background, ex, n, func(lo, hi int) { ofFor.add(indexRange{lo, hi}) }, grain))
	sorted := ofFor.list()
	slices.SortFunc(sorted, func(a, b indexRange) int { return cmp.Compare(a.lo, b.lo) })
	ofReduce, err := tpool.Reduce(background, ex, n, func(lo, hi int) []indexRange { return []indexRange{{lo, hi}} },
		func(a, b []indexRange) []indexRange { return append(a, b...) }, grain)
	require.NoError(t, err)

	for name, ranges := range map[string][]indexRange{"For": sorted, "Reduce": ofReduce} {
		what := fmt.Sprintf("%s of %d with a grain of %d to %d", name, n, least, most)
		next, short := 0, 0
		for _, r := range ranges {
			if r.lo != next || r.hi <= r.lo || most > 0 && r.hi-r.lo > most {
				require.FailNow(t, what, "%v after %d", r, next)
			}
			if next = r.hi; r.hi-r.lo < least {
				short++
			}
		}
		assert.Equal(t, n, next, what)
		assert.LessOrEqual(t, short, 1, what)
	}
}

func TestRangesKeepTheirGrain(t *testing.T) {
	withAndWithoutCallers(t, 3, func(t *testing.T, config tpool.Config) {
		pool := newPool(t, config)
		for _, n := range []int{0, 1, 6, 7, 8, 129, 1000, 5003} {
			for _, grain := range [][2]int{
				{0, 0}, {0, 1}, {1, 1}, {7, 0}, {7, 7}, {7, 8}, {0, 13}, {64, 200}, {math.MaxInt, 0}, {0, math.MaxInt},
			} {
				checkGrain(t, pool, n, grain[0], grain[1])
			}
		}
		checkGrain(t, pool, 140_001, 2, 2) // more leaves than Reduce keeps values
	})
}

func TestHugeLoopsKeepTheirGrain(t *testing.T) {
	withAndWithoutCallers(t, 3, func(t *testing.T, config tpool.Config) {
		pool := newPool(t, config)
		for _, n := range []int{math.MaxInt32, math.MaxInt / 3, math.MaxInt} {
			checkGrain(t, pool, n, n/100, n/70)
			checkGrain(t, pool, n, n/2+1, 0)
			checkGrain(t, pool, n, n-1, n-1)
			var indices atomic.Int64
			require.NoError(t, tpool.For(background, pool, n, func(lo, hi int) { indices.Add(int64(hi - lo)) }))
			assert.EqualValues(t, n, indices.Load())
		}
	})
}

func TestBadGrainIsRefused(t *testing.T) {
	pool := strictPool(t, 1)
	leaf := func(int, int) int {
		t.Error("a range ran")
		return 0
	}
	for _, grain := range []tpool.LoopOption{tpool.WithGrain(-1, 0), tpool.WithGrain(0, -1), tpool.WithGrain(3, 2), nil} {
		for _, n := range []int{0, 9} {
			assert.Error(t, tpool.For(background, pool, n, func(lo, hi int) { leaf(lo, hi) }, grain))
			assert.Error(t, errorOf(tpool.Reduce(background, pool, n, leaf, add, grain)))
		}
	}
}

func TestLoopWithAGrainStopsBetweenRanges(t *testing.T) {
	withAndWithoutCallers(t, 1, func(t *testing.T, config tpool.Config) {
		pool := newPool(t, config)
		for _, most := range []int{1, 3} {
			for name, loop := range map[string]func(context.Context, func(int, int)) error{
				"For": func(ctx context.Context, body func(int, int)) error {
					return tpool.For(ctx, pool, math.MaxInt, body, tpool.WithGrain(0, most))
				},
				"Reduce": func(ctx context.Context, body func(int, int)) error {
					leaf := func(lo, hi int) int { body(lo, hi); return 0 }
					return errorOf(tpool.Reduce(ctx, pool, math.MaxInt, leaf, add, tpool.WithGrain(0, most)))
				},
			} {
				ctx, cancel := context.WithCancel(background)
				ranges := 0
				assert.ErrorIs(t, loop(ctx, func(int, int) {
					if ranges++; ranges == 10 {
						cancel()
					}
				}), context.Canceled, name)
				cancel()
				assert.Equal(t, 10, ranges, name)
			}
		}
	})
}

// The slow elements return only once every element has started.
func TestNoElementOfAMapWaitsBehindABlockedOne(t *testing.T) {
	const elements, slow = 10_000, 20
	withAndWithoutCallers(t, 2, func(t *testing.T, config tpool.Config) {
		onEach(t, lendingKinds, config, func(t *testing.T, ex tpool.Executor) {
			for _, first := range []int{0, 6789, elements - slow} {
				allStarted := newGate(t)
				var started atomic.Int64
				require.NoError(t, receive(t, async(func() error {
					out, err := tpool.Map(background, ex, upTo(elements), func(_ context.Context, i int) (int, error) {
						if started.Add(1) == elements {
							allStarted.open()
						}
						if i >= first && i < first+slow {
							allStarted.passBlocking()
						}
						return i, nil
					})
					assert.True(t, slices.Equal(upTo(elements), out))
					return err
				})))
			}
		})
	})
}

func TestNoElementOfAMapWaitsBehindOneThatKeepsItsPermit(t *testing.T) {
	const elements = 10_000
	withAndWithoutCallers(t, 2, func(t *testing.T, config tpool.Config) {
		onEach(t, limitedKinds, config, func(t *testing.T, ex tpool.Executor) {
			allStarted := newGate(t)
			var started atomic.Int64
			require.NoError(t, receive(t, async(func() error {
				return errorOf(tpool.Map(background, ex, upTo(elements), func(context.Context, int) (int, error) {
					switch started.Add(1) {
					case elements / 10:
						allStarted.pass()
					case elements:
						allStarted.open()
					}
					return 0, nil
				}))
			})))
		})
	})
}

func TestReduceWithAGrainIsTheSameAtAnyParallelism(t *testing.T) {
	type value struct {
		sum   float64
		shape uint64 // tells trees of merges apart
	}
	leaf := func(lo, hi int) value {
		v := value{shape: uint64(hi)}
		for i := lo; i < hi; i++ {
			v.sum += 1 / float64(i+1)
		}
		return v
	}
	merge := func(a, b value) value { return value{a.sum + b.sum, a.shape*1_000_003 + b.shape*31 + 1} }
	pools := []*tpool.Pool{strictPool(t, 1), strictPool(t, 5), newPool(t, oneCaller), newPool(t, twoCallers)}
	for _, grain := range []tpool.LoopOption{tpool.WithGrain(0, 5), tpool.WithGrain(7, 9), tpool.WithGrain(1000, 0)} {
		values := map[value]bool{}
		for _, pool := range pools {
			v, err := tpool.Reduce(background, pool, 20_011, leaf, merge, grain)
			require.NoError(t, err)
			values[v] = true
		}
		assert.Len(t, values, 1)
	}
}
