//go:build cgo

package tpool

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/tpool/tpool/internal/goruntime"
)

// A call is a Do that runs inline or that a goroutine waits for. Neither needs a job in C, and
// calls are reused, so a Do allocates nothing.
type call struct {
	ex      *executor
	ctx     context.Context // of the Do in progress
	fn      func() error
	err     error
	claimed atomic.Bool // by the task or by the end of ctx; unused if ctx cannot end
	state   uint32      // atomic; C spins on it
	wake    chan struct{}
}

const (
	callPending = iota
	callDone
	callParked
)

var calls = sync.Pool{New: func() any { return &call{wake: newChannel(1)} }}

func (e *executor) Do(ctx context.Context, fn func() error) error {
	if _, err := coreOf(ctx, e, fn != nil, "fn"); err != nil {
		return err
	}
	if goruntime.InInit() {
		return ErrInit
	}
	c := calls.Get().(*call)
	c.ex, c.ctx, c.fn = e, ctx, fn
	h := tasks.put(c)
	result := e.cCall(h, &c.state)
	if result == syscall.EINPROGRESS {
		executeInline(h)
		return c.result()
	}
	if result == syscall.EBUSY {
		tasks.take(h)
		c.recycle()
		return e.doFromTask(ctx, fn)
	}
	err := errorOf(result)
	if result == syscall.EAGAIN {
		err = e.whenRoom(ctx, func() syscall.Errno { return e.cCall(h, &c.state) })
	}
	if err != nil {
		tasks.take(h)
		c.recycle()
		return err
	}
	return c.wait()
}

func (c *call) wait() error {
	if atomic.LoadUint32(&c.state) == callDone || !atomic.CompareAndSwapUint32(&c.state, callPending, callParked) {
		return c.result()
	}
	if done := c.ctx.Done(); done != nil {
		select {
		case <-c.wake:
			return c.result()
		case <-done:
			if c.claimed.CompareAndSwap(false, true) {
				return c.ctx.Err() // the call stays with its entry, which will do nothing
			}
		}
	}
	<-c.wake
	return c.result()
}

func (c *call) result() error {
	err := waitersError(c.ctx, c.err)
	c.recycle()
	return err
}

func (c *call) recycle() {
	*c = call{wake: c.wake}
	calls.Put(c)
}

func (c *call) run() error {
	if c.ctx.Done() != nil && !c.claimed.CompareAndSwap(false, true) {
		return errNotStarted
	}
	return c.ex.runWith(c.ctx, c.fn)
}

func (c *call) finish(h handle, err error) ending {
	tasks.take(h)
	c.err = err
	if atomic.SwapUint32(&c.state, callDone) != callParked {
		return 0
	}
	c.wake <- struct{}{}
	return wokeGoroutine
}

// doFromTask is a Do that a task must wait for, so C has to know of it.
func (e *executor) doFromTask(ctx context.Context, fn func() error) error {
	f := newFuture(ctx, e, func(context.Context) (struct{}, error) { return struct{}{}, fn() })
	group := f.holdOrCreate(false)
	defer f.release()
	if group == nil {
		return errorOf(syscall.ENOMEM)
	}
	if result := cCallBegin(group); result != 0 {
		return errorOf(result)
	}
	defer cCallEnd()
	if err := f.add(ctx, f, false, true); err != nil {
		return err
	}
	_, err := f.wait(context.Background())
	return err
}

// runWith runs the body of a task that was submitted with ctx.
func (e *executor) runWith(ctx context.Context, fn func() error) error {
	if ctx.Err() != nil {
		return errNotStarted
	}
	return e.runLabelled(ctx, fn)
}

func (e *executor) runLabelled(ctx context.Context, fn func() error) error {
	e.raceBegin()
	defer e.raceEnd()
	defer goruntime.SetLabels(goruntime.AdoptLabels(ctx))
	return fn()
}

// waitersError words a task's cancellation: by its context if that has ended, else by Shutdown.
func waitersError(ctx context.Context, err error) error {
	if err != errNotStarted { //nolint:errorlint // never wrapped
		return err
	}
	if ctx != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return ErrClosed
}
