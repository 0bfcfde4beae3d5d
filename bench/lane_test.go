package bench

import (
	"runtime"
	"testing"
	"time"

	"github.com/tpool/tpool"
)

// A lane runs calls on one OS thread.
type lane struct {
	call  func(func() error) error
	close func() error
}

var lanes = []impl[lane]{
	{"tpool", func(*testing.B) lane {
		l := value(tpool.NewLane(tpool.LaneConfig{}))
		return lane{func(fn func() error) error { return l.Do(ctx, fn) }, l.Close}
	}},
	{"LockOSThread", func(*testing.B) lane {
		// Both are unbuffered, so the only caller that waits for a result is the one being served.
		calls, results := make(chan func() error), make(chan error)
		go func() {
			runtime.LockOSThread() // for good: the thread ends with the goroutine, as a lane's does
			for fn := range calls {
				results <- fn()
			}
			close(results)
		}()
		return lane{
			call:  func(fn func() error) error { calls <- fn; return <-results },
			close: func() error { close(calls); return <-results },
		}
	}},
}

func callLane(b *testing.B, l lane, callers int, gap time.Duration) {
	calls := 0
	count := func() error { calls++; return nil }
	sampled(b, callers, gap, func() { must(l.call(count)) })
	must(l.close())
	expect(calls, b.N)
}

func BenchmarkLaneCall(b *testing.B) {
	compare(b, lanes, func(b *testing.B, l lane) { callLane(b, l, 1, 0) })
}

func BenchmarkLaneSparse(b *testing.B) {
	compare(b, lanes, func(b *testing.B, l lane) { callLane(b, l, 1, time.Millisecond) })
}

func BenchmarkLaneCallers(b *testing.B) {
	compare(b, lanes, func(b *testing.B, l lane) { callLane(b, l, 64, 0) })
}

func callLanesWith(b *testing.B, condition func(*testing.B)) {
	compare(b, lanes, func(b *testing.B, l lane) {
		condition(b)
		callLane(b, l, 1, 0)
	})
}

func BenchmarkLaneBusy(b *testing.B) { callLanesWith(b, keepBusy) }

func BenchmarkLaneUnderGC(b *testing.B) { callLanesWith(b, makeGarbage) }

func BenchmarkLaneOneProc(b *testing.B) { callLanesWith(b, func(b *testing.B) { setProcs(b, 1) }) }

// One goroutine calls 64 lanes in turn.
func BenchmarkLaneMany(b *testing.B) {
	for _, impl := range lanes {
		b.Run("impl="+impl.name, func(b *testing.B) {
			var many [64]lane
			for i := range many {
				many[i] = impl.open(b)
			}
			calls := 0
			count := func() error { calls++; return nil }
			sampled(b, 1, 0, func() { must(many[calls%len(many)].call(count)) })
			for _, l := range many {
				must(l.close())
			}
			expect(calls, b.N)
		})
	}
}

func BenchmarkCreateLane(b *testing.B) {
	for _, impl := range lanes {
		b.Run("impl="+impl.name, func(b *testing.B) {
			lifetimes(b, func() pool {
				l := impl.open(b)
				return pool{func(t task) { must(l.call(t.fallible)) }, func() { must(l.close()) }}
			})
		})
	}
}
