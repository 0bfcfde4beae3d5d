//go:build cgo

package tpool

import (
	"cmp"
	"context"

	"github.com/tpool/tpool/internal/goruntime"
	"github.com/tpool/tpool/internal/race"
	"github.com/tpool/tpool/internal/table"
)

type handle = table.Handle

// tasks holds every Go task that C knows of, in any executor.
var tasks table.Table[task]

// A task is what a handle stands for.
type task interface {
	// run runs the user's code. It may panic or call runtime.Goexit.
	run() error
	// finish keeps err for the task's waiter, and ends the handle unless that is the waiter's. err is
	// run's result, a *PanicError, ErrGoexit, or errNotStarted.
	finish(h handle, err error)
}

// execute runs and finishes a task, and reports whether it turned out to be cancelled.
func execute(h handle, t task) (cancelled bool) {
	err := ErrGoexit
	defer func() {
		if value := recover(); value != nil {
			err = panicError(value)
		}
		cancelled = err == errNotStarted || err == errSkipped //nolint:errorlint // never wrapped
		t.finish(h, err)
	}()
	err = t.run()
	return
}

// plain is a task from one of the Go methods. Nobody waits for it, so it never runs inline and the
// worker's loop runs it directly.
type plain func()

func (fn plain) run() error            { fn(); return nil }
func (plain) finish(h handle, _ error) { tasks.Take(h) }

func (e *executor) plainTask(fn func()) task {
	if !race.Enabled {
		return plain(fn)
	}
	return plain(func() {
		e.raceBegin()
		defer e.raceEnd()
		fn()
	})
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
	return cmp.Or(ctx.Err(), ErrClosed)
}

// raceBegin orders a task after the earlier ones of each serial view that it is in.
func (e *executor) raceBegin() {
	for ; race.Enabled && e != nil; e = e.parent {
		race.Hide()
		serial := e.serial.Load()
		race.Unhide()
		if serial {
			race.Acquire(&e.raceEnded)
		}
	}
}

// raceEnd orders a task before whatever waits for its executor or for one above.
func (e *executor) raceEnd() {
	for ; race.Enabled && e != nil; e = e.parent {
		race.ReleaseMerge(&e.raceEnded)
	}
}
