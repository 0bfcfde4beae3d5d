package bench

import (
	"context"
	"sync"
	"testing"

	"github.com/alitto/pond/v2"
	"github.com/tpool/tpool"
	"github.com/sourcegraph/conc/iter"
	concpool "github.com/sourcegraph/conc/pool"
	"golang.org/x/sync/errgroup"
)

func newPond(b *testing.B) pond.Pool {
	p := pond.NewPool(workers())
	b.Cleanup(p.StopAndWait)
	return p
}

func BenchmarkDo(b *testing.B) {
	type do = func(func() error) error
	compare(b, []impl[do]{
		{"tpool", func(b *testing.B) do {
			p := newPool(b)
			return func(fn func() error) error { return p.Do(ctx, fn) }
		}},
		{"pond", func(b *testing.B) do {
			p := newPond(b)
			return func(fn func() error) error { return p.SubmitErr(fn).Wait() }
		}},
	}, func(b *testing.B, do do) { callLane(b, lane{do, func() error { return nil }}, 1, 0) })
}

// awaitAll starts b.N futures, 100 at a time, each of which yields 1.
func awaitAll[F any](b *testing.B, start func() F, wait func(F) (int, error)) {
	var window [100]F
	sum := 0
	timed(b, func() {
		for left := b.N; left > 0; left -= len(window) {
			futures := window[:min(left, len(window))]
			for i := range futures {
				futures[i] = start()
			}
			for _, future := range futures {
				sum += value(wait(future))
			}
		}
	})
	expect(sum, b.N)
}

func BenchmarkFuture(b *testing.B) {
	b.Run("impl=tpool", func(b *testing.B) {
		p := newPool(b)
		one := func(context.Context) (int, error) { return 1, nil }
		awaitAll(b, func() *tpool.Future[int] { return tpool.Submit(ctx, p, one) }, (*tpool.Future[int]).Wait)
	})
	b.Run("impl=pond", func(b *testing.B) {
		p := pond.NewResultPool[int](workers())
		b.Cleanup(p.StopAndWait)
		one := func() (int, error) { return 1, nil }
		awaitAll(b, func() pond.ResultTask[int] { return p.SubmitErr(one) }, pond.ResultTask[int].Wait)
	})
	b.Run("impl=goroutines", func(b *testing.B) {
		awaitAll(b, func() chan int {
			result := make(chan int, 1)
			go func() { result <- 1 }()
			return result
		}, func(result chan int) (int, error) { return <-result, nil })
	})
}

// An operation is a group of 100 tasks.
func BenchmarkGroup(b *testing.B) {
	const size = 100
	type newGroup = func() pool
	compare(b, []impl[newGroup]{
		{"tpool", func(b *testing.B) newGroup {
			p := newPool(b)
			return func() pool {
				g, _ := tpool.NewGroup(ctx, p)
				return pool{func(t task) { g.Go(t.fallible) }, func() { must(g.Wait()) }}
			}
		}},
		{"pond", func(b *testing.B) newGroup {
			p := newPond(b)
			return func() pool {
				g := p.NewGroupContext(ctx)
				return pool{func(t task) { g.SubmitErr(t.fallible) }, func() { must(g.Wait()) }}
			}
		}},
		{"conc", stateless(func() pool {
			g := concpool.New().WithMaxGoroutines(workers()).WithErrors()
			return pool{func(t task) { g.Go(t.fallible) }, func() { must(g.Wait()) }}
		})},
		{"errgroup", stateless(func() pool {
			g, _ := errgroup.WithContext(ctx)
			return pool{func(t task) { g.Go(t.fallible) }, func() { must(g.Wait()) }}
		})},
	}, func(b *testing.B, newGroup newGroup) {
		tasks := newTasks(nil)
		repeat(b, func() {
			group := newGroup()
			for i := range size {
				group.submit(tasks.at(i))
			}
			group.finish()
		})
		expect(tasks.runs.sum(), size*b.N)
	})
}

// An operation maps 10,000 numbers.
func BenchmarkMap(b *testing.B) {
	const size, rounds = 10_000, 50
	transform := func(n int) int { return n + spin(rounds) }
	type mapper = func([]int) []int
	compare(b, []impl[mapper]{
		{"tpool", func(b *testing.B) mapper {
			p := newPool(b)
			return func(in []int) []int {
				return value(tpool.Map(ctx, p, in, func(_ context.Context, n int) (int, error) { return transform(n), nil }))
			}
		}},
		{"conc", stateless(func(in []int) []int { return iter.Map(in, func(n *int) int { return transform(*n) }) })},
		{"goroutines", stateless(func(in []int) []int {
			out := make([]int, len(in))
			share(len(in), workers(), func(lo, hi int) {
				for i := lo; i < hi; i++ {
					out[i] = transform(in[i])
				}
			})
			return out
		})},
	}, func(b *testing.B, mapAll mapper) {
		in := make([]int, size)
		for i := range in {
			in[i] = i
		}
		var out []int
		repeat(b, func() { out = mapAll(in) })
		for i := range in {
			expect(out[i], transform(i))
		}
	})
}

// An operation sums a million indices.
func BenchmarkReduce(b *testing.B) {
	const size = 1_000_000
	compare(b, []impl[func() int]{
		{"tpool", func(b *testing.B) func() int {
			p := newPool(b)
			return func() int { return value(tpool.Reduce(ctx, p, size, sumRange, func(x, y int) int { return x + y })) }
		}},
		{"goroutines", stateless(func() (sum int) {
			var mu sync.Mutex
			share(size, workers(), func(lo, hi int) {
				part := sumRange(lo, hi)
				mu.Lock()
				defer mu.Unlock()
				sum += part
			})
			return sum
		})},
	}, func(b *testing.B, reduce func() int) {
		repeat(b, func() { expect(reduce(), sumBelow(size)) })
	})
}
