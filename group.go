//go:build cgo

package tpool

import (
	"context"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/tpool/tpool/internal/race"
)

// A Group is a set of tasks with one error, like errgroup's: it runs every function that it
// accepted, even after its context has ended. Make one with NewGroup.
type Group struct {
	results results
	c       cGroup          // nil if the group is unusable
	labels  context.Context // for the tasks' pprof labels
	cancel  context.CancelCauseFunc
	used    atomic.Bool
}

// NewGroup returns a group on ex, and a context that ends at the group's first error, when Wait
// returns, or when a Shutdown of ex expires.
func NewGroup(ctx context.Context, ex Executor) (*Group, context.Context) {
	g := &Group{labels: ctx}
	if ctx == nil || ex == nil {
		_, err := coreOf(ctx, ex, true, "")
		_ = g.results.add(err)
		return g, context.Background()
	}
	e := ex.core()
	g.results.ex = e
	ctx, g.cancel = e.withCancel(ctx)
	if g.c = e.cNewGroup(true); g.c == nil {
		g.cancel(g.results.add(errorOf(syscall.ENOMEM)))
	} else {
		runtime.AddCleanup(g, cDropGroup, g.c)
	}
	return g, ctx
}

// Go submits fn, waiting for room. A refusal counts as fn's error.
func (g *Group) Go(fn func() error) {
	if g.c == nil {
		return
	}
	if fn == nil {
		fn = func() error { return errNil("fn") }
	}
	if !g.used.Load() { // a store would take the line from the workers
		g.used.Store(true)
	}
	m := &member{g, fn}
	h := tasks.Put(m)
	if err := g.results.ex.submit(context.Background(), g.c, h, true); err != nil {
		m.finish(h, err)
	}
	runtime.KeepAlive(g)
}

// Wait waits for every accepted function and returns the first error, which may be a *PanicError or
// ErrGoexit; it is wrapped only if a panic followed. In a task, and on an AnyThread pool, it runs
// those that have not started itself if their limits allow; a Goexit there ends the waiter too.
func (g *Group) Wait() error {
	g.results.beginWait()
	defer g.results.endWait()
	if g.used.Load() {
		err := g.results.ex.await(context.Background(), request{target: targetGroup, group: g.c})
		if err != nil && err != ErrClosed { //nolint:errorlint // never wrapped; the members have recorded it
			return err
		}
		race.Acquire(g)
	}
	err := g.results.take()
	if g.cancel != nil {
		g.cancel(err)
	}
	return err
}

type member struct {
	group *Group
	fn    func() error
}

func (m *member) run() error { return m.group.results.ex.runLabelled(m.group.labels, m.fn) }

func (m *member) finish(h handle, err error) {
	tasks.Take(h)
	if err != nil {
		// Recorded before the cancel, so that an error that the cancel causes cannot come first.
		m.group.cancel(m.group.results.add(waitersError(context.Background(), err)))
	}
	race.ReleaseMerge(m.group)
}
