//go:build cgo

package tpool

import "context"

// A Future is the result of a task. Any number of goroutines and tasks may wait for it.
type Future[T any] struct {
	jobs
	taskCtx taskContext
	fn      func(context.Context) (T, error)
	value   T
}

// Submit submits fn, waiting for room until ctx ends. A refusal is the future's error. If ctx ends
// before fn starts, the future resolves at once with ctx's error. fn gets ctx's values and pprof
// labels, in a context that also ends when a Shutdown expires or ex is collected.
func Submit[T any](ctx context.Context, ex Executor, fn func(context.Context) (T, error)) *Future[T] {
	f, err := submitFuture(ctx, ex, fn, true)
	if f == nil {
		return &Future[T]{jobs: jobs{failures: failures{err}}}
	}
	return f
}

// TrySubmit is Submit that returns a refusal, such as ErrFull, rather than wait for room.
func TrySubmit[T any](ctx context.Context, ex Executor, fn func(context.Context) (T, error)) (*Future[T], error) {
	return submitFuture(ctx, ex, fn, false)
}

func submitFuture[T any](
	ctx context.Context, ex Executor, fn func(context.Context) (T, error), wait bool,
) (*Future[T], error) {
	e, err := coreOf(ctx, ex, fn != nil, "fn")
	if err != nil {
		return nil, err
	}
	f := newFuture(ctx, e, fn)
	if err := f.add(ctx, f, false, wait); err != nil {
		return nil, err
	}
	return f, nil
}

func newFuture[T any](ctx context.Context, e *executor, fn func(context.Context) (T, error)) *Future[T] {
	ctx = e.submittersContext(ctx)
	return &Future[T]{jobs: jobs{ex: e, ctx: ctx}, taskCtx: taskContext{Context: ctx, ex: e}, fn: fn}
}

func (f *Future[T]) run() error {
	return f.ex.runWith(f.ctx, func() (err error) {
		f.value, err = f.fn(&f.taskCtx)
		return err
	})
}

func (f *Future[T]) finish(h handle, err error) ending {
	tasks.take(h)
	f.fn = nil
	return f.finishOne(err)
}

// Wait returns the task's result; its error may also be a *PanicError, ErrGoexit, or why it never
// started. In a task, Wait runs the future's task inline if it has not started and its limits allow.
func (f *Future[T]) Wait() (T, error) { return f.WaitContext(context.Background()) }

// WaitContext is Wait that gives up, with ctx's error, when ctx ends. The task is unaffected. So
// that it can give up, it runs the task inline only if that needs the lane or slot that the caller holds.
func (f *Future[T]) WaitContext(ctx context.Context) (value T, err error) {
	if ctx == nil {
		return value, errNil("ctx")
	}
	over, err := f.wait(ctx)
	if over {
		value = f.value
	}
	return value, err
}

// Done returns a channel that is closed once the future has resolved. A task that receives from it
// keeps its permit, unless it does so inside Blocking.
func (f *Future[T]) Done() <-chan struct{} {
	f.watch()
	return f.doneChannel()
}
