package porting

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alitto/pond/v2"
	"github.com/panjf2000/ants/v2"
	"github.com/sourcegraph/conc/stream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tpool/tpool"
)

// A pool is what ants, pond and a view have in common.
type pool struct {
	submit func(func()) error
	resize func(int)
	close  func()
}

// A recipe makes a pool of n workers, which refuses rather than waits if it is nonBlocking.
type recipe func(t *testing.T, n int, nonBlocking bool) pool

func fromAnts(t *testing.T, n int, nonBlocking bool) pool {
	p, err := ants.NewPool(n, ants.WithNonblocking(nonBlocking))
	require.NoError(t, err)
	return pool{p.Submit, p.Tune, func() { assert.NoError(t, p.ReleaseTimeout(patience)) }}
}

func fromPond(options ...pond.Option) recipe {
	return func(_ *testing.T, n int, nonBlocking bool) pool {
		p := pond.NewPool(n, append(options, pond.WithNonBlocking(nonBlocking))...)
		return pool{p.Go, p.Resize, p.StopAndWait}
	}
}

func newView(t *testing.T, n, queueSize int) *tpool.View {
	view, err := tpool.Default().LimitInFlight(n, tpool.WithQueueSize(queueSize))
	require.NoError(t, err)
	return view
}

func fromView(queueSize int) recipe {
	return func(t *testing.T, n int, nonBlocking bool) pool {
		if n <= 0 {
			n = math.MaxInt32
		}
		view := newView(t, n, queueSize)
		p := pool{view.Go, func(n int) { assert.NoError(t, view.Resize(n)) }, func() { assert.NoError(t, view.Close()) }}
		if nonBlocking {
			p.submit = view.TryGo
		}
		return p
	}
}

var (
	withoutQueue = map[string]recipe{"ants": fromAnts, "pond": fromPond(pond.WithQueueSize(0)), "tpool": fromView(tpool.NoQueue)}
	unbounded    = map[string]recipe{"pond": fromPond(), "tpool": fromView(tpool.Unbounded)}
	queueOfFive  = map[string]recipe{"pond": fromPond(pond.WithQueueSize(5)), "tpool": fromView(5)}
)

func floodOf(n, calls int, want load) func(*testing.T, recipe) load {
	return func(t *testing.T, open recipe) load {
		p := open(t, n, false)
		return flood(t, calls, want.peak, want.acceptedWhileStalled, func(b *backend) { assert.NoError(t, p.submit(b.call)) }, p.close)
	}
}

func TestPoolBoundsTheCallsAndTheBacklog(t *testing.T) {
	for name, row := range map[string]struct {
		recipes map[string]recipe
		n       int
		want    load
	}{
		"no queue":      {withoutQueue, 8, load{8, 8, 300}},
		"queue of five": {queueOfFive, 8, load{13, 8, 300}},
		"unbounded":     {unbounded, 8, load{5000, 8, 5000}},
		"10000 workers": {withoutQueue, 10000, load{200, 200, 200}},
		"no limit":      {map[string]recipe{"ants": fromAnts, "pond": fromPond(), "tpool": fromView(tpool.NoQueue)}, 0, load{200, 200, 200}},
	} {
		t.Run(name, func(t *testing.T) { same(t, row.recipes, row.want, floodOf(row.n, row.want.ran, row.want)) })
	}
}

func countAccepted(p pool, b *backend) (accepted int) {
	for p.submit(b.call) == nil {
		accepted++
	}
	return accepted
}

func TestNonBlockingPoolRefusesTheNinth(t *testing.T) {
	same(t, withoutQueue, [2]int{8, 2}, func(t *testing.T, open recipe) (accepted [2]int) {
		p, b := open(t, 8, true), newBackend(t)
		accepted[0] = countAccepted(p, b)
		p.resize(10)
		accepted[1] = countAccepted(p, b)
		b.awaitCallers(t, 10)
		b.open()
		p.close()
		return accepted
	})
}

func TestClosingRunsWhatWasAcceptedAndRefusesTheRest(t *testing.T) {
	same(t, unbounded, 40, func(t *testing.T, open recipe) int {
		p, b := open(t, 4, false), newBackend(t)
		for range 40 {
			require.NoError(t, p.submit(b.call))
		}
		b.open()
		p.close()
		assert.Error(t, p.submit(b.call))
		_, _, ran := b.figures()
		return ran
	})
}

// closeWithin is ants' ReleaseTimeout: it stops waiting, but drops nothing.
func closeWithin(ex tpool.Executor, timeout time.Duration) error {
	closed := make(chan error, 1)
	go func() { closed <- ex.Close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(timeout):
		return context.DeadlineExceeded
	}
}

func TestReleaseTimeoutDropsNothing(t *testing.T) {
	type timedPool struct {
		submit  func(func()) error
		release func(time.Duration) error
	}
	antsPool, err := ants.NewPool(40)
	require.NoError(t, err)
	view := newView(t, 40, tpool.NoQueue)
	same(t, map[string]timedPool{
		"ants":  {antsPool.Submit, antsPool.ReleaseTimeout},
		"tpool": {view.Go, func(timeout time.Duration) error { return closeWithin(view, timeout) }},
	}, 40, func(t *testing.T, p timedPool) int {
		var wg sync.WaitGroup
		b := newBackend(t)
		for range 40 {
			wg.Add(1)
			require.NoError(t, p.submit(func() { defer wg.Done(); b.call() }))
		}
		assert.Error(t, p.release(time.Nanosecond))
		b.open()
		wg.Wait()
		_, _, ran := b.figures()
		return ran
	})
}

func TestPanicHandlerGetsTheValueAndThePoolLives(t *testing.T) {
	type submitter = func(func()) error
	same(t, map[string]func(*testing.T, func(any)) submitter{
		"ants": func(t *testing.T, handle func(any)) submitter {
			p, err := ants.NewPool(1, ants.WithPanicHandler(handle))
			require.NoError(t, err)
			t.Cleanup(p.Release)
			return p.Submit
		},
		"tpool": func(t *testing.T, handle func(any)) submitter {
			p, err := tpool.New(tpool.Config{OnPanic: func(p *tpool.PanicError) { handle(p.Value) }})
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, p.Close()) })
			view, err := p.LimitInFlight(1, tpool.WithQueueSize(tpool.NoQueue))
			require.NoError(t, err)
			return view.Go
		},
	}, []any{0, 1}, func(t *testing.T, open func(*testing.T, func(any)) submitter) (values []any) {
		panics := make(chan any, 1)
		submit := open(t, func(value any) { panics <- value })
		for n := range 2 {
			require.NoError(t, submit(func() { panic(n) }))
			values = append(values, <-panics)
		}
		return values
	})
}

func TestResultsErrorsAndPanicsReachTheWaiter(t *testing.T) {
	type caller = func(func() (int, error)) (int, error)
	results, view := pond.NewResultPool[int](2), newView(t, 2, tpool.Unbounded)
	defer results.StopAndWait()
	same(t, map[string]caller{
		"pond": func(fn func() (int, error)) (int, error) { return results.SubmitErr(fn).Wait() },
		"Submit": func(fn func() (int, error)) (int, error) {
			return tpool.Submit(t.Context(), view, func(context.Context) (int, error) { return fn() }).Wait()
		},
		"Do": func(fn func() (int, error)) (n int, err error) {
			err = view.Do(t.Context(), func() (err error) { n, err = fn(); return err })
			return n, err
		},
	}, []bool{true, true, true}, func(_ *testing.T, call caller) []bool {
		n, err := call(func() (int, error) { return 7, nil })
		_, failed := call(func() (int, error) { return 0, errBoom })
		_, panicked := call(func() (int, error) { panic(errBoom) })
		return []bool{n == 7 && err == nil, errors.Is(failed, errBoom), errors.Is(panicked, errBoom)}
	})
}

func TestPondsGroupSkipsTheRestAfterAnError(t *testing.T) {
	p := pond.NewPool(1)
	defer p.StopAndWait()
	pondGroup := p.NewGroupContext(t.Context())
	ours, _ := tpool.NewGroup(t.Context(), newView(t, 1, tpool.Unbounded))
	type skippingGroup struct {
		submit func(func() error)
		wait   func() error
	}
	same(t, map[string]skippingGroup{
		"pond":  {func(fn func() error) { pondGroup.SubmitErr(fn) }, pondGroup.Wait},
		"tpool": {ours.GoUnlessDone, ours.Wait},
	}, 1, func(t *testing.T, g skippingGroup) int {
		var ran atomic.Int64
		for range 100 {
			g.submit(func() error { ran.Add(1); return errBoom })
		}
		assert.Equal(t, errBoom, g.wait())
		return int(ran.Load())
	})
}

func TestSubpoolKeepsBothLimits(t *testing.T) {
	for _, limits := range [][2]int{{3, 8}, {8, 3}} {
		pondParent := pond.NewPool(limits[0])
		subpool := pondParent.NewSubpool(min(limits[0], limits[1])) // pond refuses one that is wider than its parent
		view, err := newView(t, limits[0], tpool.Unbounded).LimitInFlight(limits[1])
		require.NoError(t, err)
		same(t, map[string]pool{
			"pond":  {submit: subpool.Go, close: subpool.StopAndWait},
			"tpool": {submit: view.Go, close: func() { assert.NoError(t, view.Close()) }},
		}, load{100, 3, 100}, func(t *testing.T, p pool) load {
			return flood(t, 100, 3, 100, func(b *backend) { assert.NoError(t, p.submit(b.call)) }, p.close)
		})
		pondParent.StopAndWait()
	}
}

func TestStreamKeepsTheOrder(t *testing.T) {
	in := make([]int, 500)
	for i := range in {
		in[i] = i
	}
	same(t, map[string]func(func(int)){
		"conc": func(emit func(int)) {
			s := stream.New().WithMaxGoroutines(4)
			for _, n := range in {
				s.Go(func() stream.Callback { return func() { emit(n) } })
			}
			s.Wait()
		},
		"tpool": func(emit func(int)) {
			for n, err := range tpool.Stream(t.Context(), tpool.Default(), slices.Values(in), 4,
				func(_ context.Context, n int) (int, error) { return n, nil }) {
				assert.NoError(t, err)
				emit(n)
			}
		},
	}, in, func(_ *testing.T, run func(func(int))) (out []int) {
		run(func(n int) { out = append(out, n) })
		return out
	})
}

// ---- Differences ----

func TestTaskMaySubmitToItsFullPool(t *testing.T) {
	differ(t, withoutQueue, map[string]bool{"ants": false, "pond": false, "tpool": true}, func(t *testing.T, open recipe) bool {
		p, accepted := open(t, 1, true), make(chan bool)
		defer p.close()
		require.NoError(t, p.submit(func() { accepted <- p.submit(func() {}) == nil }))
		return <-accepted
	})
}
