package bench

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tpool/tpool"
)

func BenchmarkBlockingEmpty(b *testing.B) {
	compare(b, []impl[*tpool.Pool]{{"tpool", newPool}}, func(b *testing.B, p *tpool.Pool) {
		sections := 0
		count := func() { sections++ }
		timed(b, func() {
			must(p.Do(ctx, func() error {
				for range b.N {
					tpool.Blocking(count)
				}
				return nil
			}))
		})
		expect(sections, b.N)
	})
}

// roundsFor finds the argument of spin that takes d on an undisturbed CPU.
func roundsFor(d time.Duration) int {
	const trials, rounds = 100, 50_000
	fastest := time.Duration(math.MaxInt64)
	for range trials {
		start := time.Now()
		spin(rounds)
		fastest = min(fastest, time.Since(start))
	}
	return int(rounds * d / fastest)
}

// An operation is 4000 tasks that compute, sleep and compute again, on two CPUs. x-floor is its time
// over that of the computing alone.
func BenchmarkBlockingMix(b *testing.B) {
	const count, permits, computeTime, sleepTime = 4000, 2, 100 * time.Microsecond, 2 * time.Millisecond
	type blocker struct {
		start func(func())
		block func(func())
	}
	rounds := roundsFor(computeTime)
	compare(b, []impl[blocker]{
		{"tpool", func(b *testing.B) blocker {
			p := closing(b, value(tpool.New(tpool.Config{Parallelism: permits})))
			return blocker{func(fn func()) { must(p.Go(fn)) }, tpool.Blocking}
		}},
		{"goroutines", stateless(blocker{func(fn func()) { go fn() }, call})},
		{"semaphore", func(*testing.B) blocker {
			held := make(chan struct{}, permits)
			return blocker{
				start: func(fn func()) { held <- struct{}{}; go func() { fn(); <-held }() },
				block: func(wait func()) { <-held; wait(); held <- struct{}{} },
			}
		}},
	}, func(b *testing.B, pool blocker) {
		setProcs(b, permits)
		var running, peak, computed atomic.Int64
		compute := func() {
			now := running.Add(1)
			for seen := peak.Load(); now > seen && !peak.CompareAndSwap(seen, now); {
				seen = peak.Load()
			}
			spin(rounds)
			computed.Add(1)
			running.Add(-1)
		}
		var unfinished sync.WaitGroup
		task := func() {
			compute()
			pool.block(func() { time.Sleep(sleepTime) })
			compute()
			unfinished.Done()
		}
		repeat(b, func() {
			unfinished.Add(count)
			for range count {
				pool.start(task)
			}
			unfinished.Wait()
		})
		expect(int(computed.Load()), 2*count*b.N)
		b.ReportMetric(float64(peak.Load()), "peak-running")
		b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(2*count*computeTime/permits), "x-floor")
	})
}
