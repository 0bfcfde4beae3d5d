package bench

import (
	"context"
	"testing"

	"github.com/tpool/tpool"
	"github.com/sourcegraph/conc/stream"
)

// A streamer hands fn of each number below n to emit, in order.
type streamer = func(n int, fn func(int) int, emit func(int))

var streamers = ours(func(b *testing.B, kind poolKind) streamer {
	p := kind.open(b)
	return func(n int, fn func(int) int, emit func(int)) {
		numbers := func(yield func(int) bool) {
			for i := 0; i < n && yield(i); i++ { //nolint:revive // the condition does the work
			}
		}
		for result, err := range tpool.Stream(ctx, p, numbers, 0, func(_ context.Context, i int) (int, error) { return fn(i), nil }) {
			emit(value(result, err))
		}
	}
}, []impl[streamer]{
	{"conc", stateless(func(n int, fn func(int) int, emit func(int)) {
		s := stream.New().WithMaxGoroutines(workers())
		for i := range n {
			s.Go(func() stream.Callback {
				result := fn(i)
				return func() { emit(result) }
			})
		}
		s.Wait()
	})},
	{"serial", stateless(func(n int, fn func(int) int, emit func(int)) {
		for i := range n {
			emit(fn(i))
		}
	})},
}...)

// An operation is one item, with the default window.
func BenchmarkStream(b *testing.B) {
	sweep(b, "item", []int{microsecond / 10, microsecond, 10 * microsecond, 100 * microsecond}, func(b *testing.B, rounds int) {
		compare(b, streamers, func(b *testing.B, run streamer) {
			emitted := 0
			timed(b, func() {
				run(b.N, func(i int) int { spin(rounds); return i }, func(i int) { expect(i, emitted); emitted++ })
			})
			expect(emitted, b.N)
		})
	})
}
