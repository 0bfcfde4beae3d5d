//go:build cgo

package tpool

import "context"

// A Group is a set of tasks with one error, like errgroup's: it runs every function that it
// accepted, even after its context has ended. Make one with NewGroup.
type Group struct {
	jobs     jobs
	labels   context.Context // for the tasks' pprof labels
	cancel   context.CancelCauseFunc
	unusable error
}

// NewGroup returns a group on ex, and a context that ends at the group's first error, when Wait
// returns, or when a Shutdown of ex expires.
func NewGroup(ctx context.Context, ex Executor) (*Group, context.Context) {
	if ctx == nil || ex == nil {
		_, err := coreOf(ctx, ex, true, "")
		return &Group{unusable: err}, context.Background()
	}
	g := &Group{jobs: jobs{ex: ex.core()}, labels: ctx}
	ctx, g.cancel = g.jobs.ex.withCancel(ctx)
	return g, ctx
}

// Go submits fn, waiting for room. A refusal counts as fn's error.
func (g *Group) Go(fn func() error) {
	if g.unusable != nil {
		return
	}
	if fn == nil {
		fn = func() error { return errNil("fn") }
	}
	_ = g.jobs.add(context.Background(), &member{g, fn}, true, true) // member.finish has recorded it
}

// Wait waits for every accepted function and returns the first error, which may be a *PanicError or
// ErrGoexit; it is wrapped only if a panic followed. In a task, it runs those that have not started inline if their limits allow.
func (g *Group) Wait() error {
	if g.unusable != nil {
		return g.unusable
	}
	over, err := g.jobs.wait(context.Background())
	if over {
		g.cancel(err)
	}
	return err
}

type member struct {
	group *Group
	fn    func() error
}

func (m *member) run() error { return m.group.jobs.ex.runLabelled(m.group.labels, m.fn) }

func (m *member) finish(h handle, err error) ending {
	tasks.take(h)
	g := m.group
	if err != nil {
		// Recorded before the cancel, so that an error that the cancel causes cannot come first.
		g.cancel(g.jobs.fail(err))
	}
	return g.jobs.finishOne(nil)
}
