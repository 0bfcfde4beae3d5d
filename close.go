//go:build cgo

package tpool

import (
	"context"
	"syscall"
	"time"

	"github.com/tpool/tpool/internal/goruntime"
)

func (e *executor) Wait() error {
	if err := e.mayWait(); err != nil {
		return err
	}
	defer raceAcquire(&e.raceEnded)
	return e.await(context.Background(), eventIdle)
}

func (e *executor) Close() error { return e.Shutdown(context.Background()) }

func (e *executor) Shutdown(ctx context.Context) error {
	if ctx == nil {
		return errNil("ctx")
	}
	if err := e.mayWait(); err != nil {
		return err
	}
	e.beginClose()
	if err := e.await(ctx, eventStopped); err != nil {
		// The queue first: a task that its context ends would make way for one that must not start.
		e.cCancelQueued()
		e.stop()
		return err
	}
	raceAcquire(&e.raceEnded)
	if e.parent == nil {
		e.cJoinThreads()
		e.threads.forget()
	}
	e.reportHeldPanics()
	return nil
}

func (e *executor) beginClose() {
	raceReleaseMerge(&e.threads.raceClosing)
	e.cBeginClose()
}

func (e *executor) mayWait() error {
	if goruntime.InInit() {
		return ErrInit
	}
	return errorOf(e.cMayWait())
}

// A signal is in the task table only so that C can finish it.
type signal chan struct{}

func (signal) run() error { return nil }

func (s signal) finish(h handle, _ error) ending {
	tasks.take(h)
	// Hidden, as the thread that happens to send promises the waiter nothing about its own tasks.
	raceHide()
	s <- struct{}{}
	raceUnhide()
	return wokeGoroutine
}

// await waits in Go, so that the goroutine holds neither a thread nor a P, until C reports an event.
func (e *executor) await(ctx context.Context, event cEvent) (err error) {
	if goruntime.InInit() {
		return ErrInit
	}
	fired := signal(newChannel(1))
	h := tasks.put(fired)
	notice, result := e.cArm(event, h)
	if notice == nil {
		tasks.take(h)
		if result == syscall.EALREADY {
			return nil
		}
		return errorOf(result)
	}
	defer e.cFreeNotice(notice)
	var impatient <-chan time.Time
	if event == eventMuchRoom {
		unbubbled(func() { impatient = time.After(patience) })
	}
	Blocking(func() {
		select {
		case <-fired:
			return
		case <-impatient:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if e.cDisarm(notice) {
			tasks.take(h)
			return
		}
		<-fired
		err = nil
	})
	return err
}
