//go:build cgo

package tpool

import (
	"cmp"
	"runtime/cgo"
	"sync"
	"syscall"
	"time"

	"github.com/tpool/tpool/internal/goruntime"
)

// threads is what the workers of one pool or lane share on the Go side. C holds it by a cgo.Handle
// until the executor is closed.
type threads struct {
	root        *executor // so that an open executor is never collected
	onStart     func() error
	onStop      func()
	onPanic     func(*PanicError)
	sleep, wake func()
	sleeping    sleepPolicy

	self        cgo.Handle
	napHandle   handle
	forgetOnce  sync.Once
	raceClosing byte // an address for the race detector

	unheard unheardPanics

	mu          sync.Mutex
	startErrs   failures
	constructed bool
}

// A worker is the Go side of one thread, and is used on that thread alone.
type worker struct {
	threads *threads
	self    handle
	stage   stage
	started func() // if not nil, called once the start hook has passed
	hookErr error
	onStop  func() // while it is still to be called
	last    ending // of the task that C has yet to hear has ended
	woken   chan struct{}
	timer   *time.Timer // for its timed parks
	locals  map[*localKey]localValue
	opened  []*localKey
}

type stage int

const (
	arrived stage = iota
	inStartHook
	serving
	stopping
)

// arrive makes the calling thread, which is locked, a worker. It must depart, whatever the result.
func (t *threads) arrive() (*worker, syscall.Errno) {
	w := &worker{threads: t, woken: newChannel(1)}
	w.self = tasks.put(w)
	result := cArrive(w.self)
	goruntime.Arrive()
	return w, result
}

// depart returns what C is to hear of the thread's start.
func (w *worker) depart() syscall.Errno {
	w.threads.root.raceEnd()
	cDepart()
	tasks.take(w.self)
	if w.hookErr != nil {
		return syscall.ECANCELED
	}
	return 0
}

// reside is the life in Go of a thread that C made. It enters once and stays, even while C tasks run
// beneath it: the runtime can preempt, profile and report faults only on a thread that has a Go frame.
func (t *threads) reside() syscall.Errno {
	w, result := t.arrive()
	if result == 0 {
		goruntime.HideCallers(func() { goruntime.ResumeAfterGoexit(w.live, func() { cExit(w.depart()) }) })
	}
	return cmp.Or(w.depart(), result)
}

// live runs the hooks and the tasks. Any of them may call Goexit; another call then goes on from there.
func (w *worker) live() {
	t := w.threads
	if w.stage == arrived {
		w.stage = inStartHook
		if t.onStart != nil {
			w.hookErr = ErrGoexit
			w.hookErr = protect(t.onStart)
		}
	}
	if w.stage == inStartHook {
		w.endStart()
	}
	for w.stage == serving {
		if w.serveUntilPanic() {
			w.stage = stopping
			raceAcquire(&t.raceClosing)
		}
	}
	w.closeLocals()
	if onStop := w.onStop; onStop != nil {
		w.onStop = nil
		w.runHook(onStop)
		w.closeLocals()
	}
}

func (w *worker) endStart() {
	t := w.threads
	if w.hookErr != nil {
		w.stage = stopping
		t.failStart(w.hookErr)
		return
	}
	w.stage, w.onStop = serving, t.onStop
	t.root.raceEnd()
	if w.started != nil {
		w.started()
	}
}

// failStart keeps a start hook's error for the constructor. After that has returned, nobody waits for it.
func (t *threads) failStart(err error) {
	t.mu.Lock()
	late := t.constructed
	if !late {
		t.startErrs.add(err)
	}
	t.mu.Unlock()
	if late {
		t.reportUnheard(panicsIn(err))
	}
}

// endConstruction returns the errors of the start hooks so far.
func (t *threads) endConstruction() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.constructed = true
	return t.startErrs.err()
}

func (w *worker) runHook(hook func()) {
	defer w.threads.catchPanic()
	hook()
}

func (w *worker) serveUntilPanic() (stopped bool) {
	defer w.threads.catchPanic()
	for {
		last := w.last
		w.last = 0
		h := cNext(last)
		if h == 0 {
			return true
		}
		s := tasks.slot(h)
		if fn, ok := s.get().(plain); ok {
			s.take()
			fn()
		} else {
			execute(h, s.get(), &w.last)
		}
	}
}

func workerOf(h handle) *worker {
	if h == 0 {
		return nil
	}
	return tasks.get(h).(*worker)
}

// forget ends the handles that C had, once every thread has stopped.
func (t *threads) forget() {
	t.forgetOnce.Do(func() {
		t.self.Delete()
		if t.napHandle != 0 {
			tasks.take(t.napHandle)
		}
	})
}
