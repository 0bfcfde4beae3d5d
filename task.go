//go:build cgo

package tpool

// tasks holds every Go task that C knows of, in any executor.
var tasks table[task]

// A task is what a handle stands for.
type task interface {
	// run runs the user's code. It may panic or call runtime.Goexit.
	run() error
	// finish tells the task's waiter, and ends or reuses the handle. err is run's result, a
	// *PanicError, ErrGoexit, or errNotStarted.
	finish(h handle, err error) ending
}

// An ending is what C needs to know about a task that has finished.
type ending uint

// plain is a task from one of the Go methods. Nobody waits for it, so it never runs inline and the
// worker's loop runs it directly.
type plain func()

func (fn plain) run() error { fn(); return nil }

func (plain) finish(h handle, _ error) ending {
	tasks.take(h)
	return 0
}

// execute runs and finishes a task. end is set even when the task calls runtime.Goexit.
func execute(h handle, t task, end *ending) {
	err := ErrGoexit
	defer func() {
		if value := recover(); value != nil {
			err = panicError(value)
		}
		if err == errNotStarted { //nolint:errorlint // never wrapped
			*end = wasCancelled
		}
		*end |= t.finish(h, err)
	}()
	err = t.run()
}

// executeInline runs a task that C has begun above the caller's own.
func executeInline(h handle) {
	var end ending
	defer func() { cLeave(end) }()
	execute(h, tasks.get(h), &end)
}

// raceBegin orders a task after the earlier ones of each serial view that it is in.
func (e *executor) raceBegin() {
	for ; raceEnabled && e != nil; e = e.parent {
		raceHide()
		serial := e.serial.Load()
		raceUnhide()
		if serial {
			raceAcquire(&e.raceEnded)
		}
	}
}

// raceEnd orders a task before whatever waits for its executor or for one above.
func (e *executor) raceEnd() {
	for ; raceEnabled && e != nil; e = e.parent {
		raceReleaseMerge(&e.raceEnded)
	}
}

func (e *executor) plainTask(fn func()) task {
	if !raceEnabled {
		return plain(fn)
	}
	return plain(func() {
		e.raceBegin()
		defer e.raceEnd()
		fn()
	})
}
