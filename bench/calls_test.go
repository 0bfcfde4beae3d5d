package bench

// The calls that the other rows leave out.

import (
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/tpool/tpool"
)

// inTask times b.N calls of op in one task.
func inTask(b *testing.B, p *tpool.Pool, op func()) {
	must(p.Do(ctx, func() error { repeat(b, op); return nil }))
}

func BenchmarkYield(b *testing.B) {
	compare(b, ourPools, func(b *testing.B, p *tpool.Pool) { inTask(b, p, tpool.Yield) })
	b.Run("impl=Gosched", func(b *testing.B) { repeat(b, runtime.Gosched) })
}

func BenchmarkLocal(b *testing.B) {
	b.Run("impl=tpool", func(b *testing.B) {
		local, sum := tpool.NewLocal(func() (int, error) { return 1, nil }, nil), 0
		inTask(b, poolKind(pinnedPool).open(b), func() { sum += value(local.Get()) })
		expect(sum, b.N)
	})
}

func BenchmarkStats(b *testing.B) {
	compare(b, ourPools, func(b *testing.B, p *tpool.Pool) { repeat(b, func() { expect(p.Stats().Limit, workers()) }) })
}

// An operation is a refusal by a full queue.
func BenchmarkTryGo(b *testing.B) {
	compare(b, ourPools, func(b *testing.B, p *tpool.Pool) {
		view, proceed := value(p.LimitInFlight(1, tpool.WithQueueSize(tpool.NoQueue))), make(chan struct{})
		defer close(proceed)
		must(view.Go(func() { tpool.Blocking(func() { <-proceed }) }))
		repeat(b, func() { expect(errors.Is(view.TryGo(func() {}), tpool.ErrFull), true) })
	})
}

// An operation runs a function on each of four threads.
func BenchmarkBroadcast(b *testing.B) {
	const threads = 4
	compare(b, []impl[doer]{
		{"tpool", func(b *testing.B) doer {
			p := closing(b, pinnedPool(tpool.Config{Parallelism: threads, MinThreads: threads, MaxThreads: threads}))
			return func(fn func() error) error { return p.Broadcast(ctx, fn) }
		}},
		{"LockOSThread", func(b *testing.B) doer {
			var each [threads]pool
			for i := range each {
				each[i] = lockedQueue()
				b.Cleanup(each[i].finish)
			}
			return func(fn func() error) error {
				var unfinished sync.WaitGroup
				unfinished.Add(threads)
				for _, thread := range each {
					thread.submit(task{plain: func() { must(fn()); unfinished.Done() }})
				}
				unfinished.Wait()
				return nil
			}
		}},
	}, func(b *testing.B, broadcast doer) {
		tasks := newTasks(nil)
		sampled(b, 1, 0, func() { must(broadcast(tasks.at(0).fallible)) })
		expect(tasks.runs.sum(), threads*b.N)
	})
}

// lockedQueue is one locked goroutine, whose submitters do not wait.
func lockedQueue() pool {
	queue := make(chan func(), channelSize)
	var wg sync.WaitGroup
	wg.Go(func() {
		runtime.LockOSThread()
		for fn := range queue {
			fn()
		}
	})
	return pool{func(t task) { queue <- t.plain }, func() { close(queue); wg.Wait() }}
}

func BenchmarkLaneSubmit(b *testing.B) {
	compare(b, []impl[pool]{
		{"tpool", func(*testing.B) pool { return poolOf(value(tpool.NewLane(tpool.LaneConfig{}))) }},
		{"LockOSThread", func(*testing.B) pool { return lockedQueue() }},
	}, tinyTasks)
}
