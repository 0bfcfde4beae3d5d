//go:build cgo

package tpool

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tpool/tpool/internal/goruntime"
)

func contextError(ctx context.Context) error {
	if ctx == nil {
		return errNil("ctx")
	}
	return ctx.Err()
}

func hasDeadline(ctx context.Context) bool {
	_, has := ctx.Deadline()
	return has
}

// taskContext is a submitter's context that also ends when a Shutdown of the executor expires. It
// costs nothing until a task asks for its channel, and it stays valid after the task.
type taskContext struct {
	context.Context
	ex     *executor
	merged atomic.Pointer[context.Context] // whose channel is this one's, from the first Done on
}

// submittersContext unwraps a task's context, or a recursion would build a chain as deep as itself.
func (e *executor) submittersContext(ctx context.Context) context.Context {
	if tasks, ok := ctx.(*taskContext); ok && tasks.ex == e {
		return tasks.Context
	}
	return ctx
}

func (c *taskContext) Done() <-chan struct{} {
	if c.merged.Load() == nil {
		merged := c.ex.mergedWith(c.Context)
		c.merged.CompareAndSwap(nil, &merged)
	}
	return (*c.merged.Load()).Done()
}

func (c *taskContext) Err() error {
	if c.Context.Err() == nil && c.ex.stopped.Err() == nil {
		return nil
	}
	<-c.Done() // the end may still be on its way to the channel
	return (*c.merged.Load()).Err()
}

// Value answers the context package's own key, the one for which a context returns itself, with
// the merged context. Thus Cause works, and a derived context needs no goroutine.
func (c *taskContext) Value(key any) any {
	if merged := c.merged.Load(); merged != nil && (*merged).Value(key) == *merged {
		return *merged
	}
	return c.Context.Value(key)
}

// mergedWith returns a context that ends with ctx or with e.stopped. All tasks whose contexts end
// together share one, so a long-lived ctx does not gather a child per task.
func (e *executor) mergedWith(ctx context.Context) context.Context {
	done := ctx.Done()
	if done == nil || (e.stopped.Err() != nil && ctx.Err() == nil) {
		return e.stopped
	}
	if merged, ok := e.merged.Load(done); ok {
		return merged.(merge).Context
	}
	merged, cancel := e.withCancel(ctx)
	if first, lost := e.merged.LoadOrStore(done, merge{merged, cancel}); lost {
		cancel(nil)
		return first.(merge).Context
	}
	all := e.merged // not e, which ctx must not keep from being collected
	context.AfterFunc(merged, func() {
		cancel(nil)
		all.Delete(done)
	})
	return merged
}

// A merge is a context that mergedWith made.
type merge struct {
	context.Context
	cancel context.CancelCauseFunc
}

// endMerges lets go of the submitters' contexts, when the executor has been collected. No task's
// context is reachable by then, though the channel of one may be.
func endMerges(all *sync.Map) {
	for _, m := range all.Range {
		m.(merge).cancel(ErrClosed)
	}
}

// withCancel is context.WithCancelCause for a context that e.stopped ends too.
func (e *executor) withCancel(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := withCancel(ctx)
	if e.neverStops {
		return ctx, cancel
	}
	unhook := e.afterStop(func() { cancel(ErrClosed) })
	return ctx, func(cause error) {
		unhook()
		cancel(cause)
	}
}

// afterStop is context.AfterFunc for e.stopped.
func (e *executor) afterStop(fn func()) (unhook func() bool) {
	if e.neverStops {
		return func() bool { return true }
	}
	return context.AfterFunc(e.stopped, fn)
}

// unbubbled calls fn outside the caller's testing/synctest bubble, if there is one. A channel or a
// timer that is made in a bubble is fatal to every goroutine outside it, and the workers are outside.
func unbubbled(fn func()) {
	if !goruntime.InBubble() {
		fn()
	} else if result := cOnNewThread(fn); result != 0 {
		panic(fmt.Errorf("tpool: cannot start a thread: %w", result))
	}
}

// newChannel makes a channel that workers may use.
func newChannel(capacity int) chan struct{} {
	if !goruntime.InBubble() {
		return make(chan struct{}, capacity)
	}
	var c chan struct{}
	unbubbled(func() { c = make(chan struct{}, capacity) })
	return c
}

// withCancel makes a context that workers may end.
func withCancel(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	if goruntime.InBubble() {
		unbubbled(func() { ctx.Done() })
	}
	return ctx, cancel
}
