//go:build cgo

package tpool

import "context"

func contextError(ctx context.Context) error {
	if ctx == nil {
		return errNil("ctx")
	}
	return ctx.Err()
}

// taskContext is a submitter's context that also ends when a Shutdown of the executor expires. It
// costs nothing until a task asks for its channel, and it stays valid after the task.
type taskContext struct {
	context.Context // it is the parent
	ex              *executor
}

func (e *executor) contextFor(ctx context.Context) taskContext {
	if same, ok := ctx.(*taskContext); ok && same.ex == e {
		return *same // or a recursion would build a chain as deep as itself
	}
	return taskContext{ctx, e}
}

func (c *taskContext) Done() <-chan struct{} { return c.ex.mergedWith(c.Context).Done() }

func (c *taskContext) Err() error {
	if err := c.Context.Err(); err != nil {
		return err
	}
	return c.ex.stopped.Err()
}

// AfterFunc saves each context that derives from this one a goroutine.
func (c *taskContext) AfterFunc(fn func()) (stop func() bool) {
	return context.AfterFunc(c.ex.mergedWith(c.Context), fn)
}

// mergedWith returns a context that ends with ctx or with e.stopped. All tasks whose contexts end
// together share one, so a long-lived ctx does not gather a child per task.
func (e *executor) mergedWith(ctx context.Context) context.Context {
	done := ctx.Done()
	if done == nil || e.stopped.Err() != nil {
		return e.stopped
	}
	if merged, ok := e.merged.Load(done); ok {
		return merged.(context.Context)
	}
	merged, cancel := e.withCancel(ctx)
	if first, lost := e.merged.LoadOrStore(done, merged); lost {
		cancel(nil)
		return first.(context.Context)
	}
	all := e.merged // not e, which ctx must not keep from being collected
	context.AfterFunc(merged, func() {
		cancel(nil)
		all.Delete(done)
	})
	return merged
}

// withCancel is context.WithCancelCause for a context that e.stopped ends too.
func (e *executor) withCancel(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(e.stopped, func() { cancel(ErrClosed) })
	return ctx, func(cause error) {
		unhook()
		cancel(cause)
	}
}
