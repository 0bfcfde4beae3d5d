//go:build cgo

package tpool

import (
	"runtime/cgo"
	"sync"
	"syscall"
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

	mu       sync.Mutex
	startErr error // the first
}

// A worker is the Go side of one thread, and is used on that thread alone.
type worker struct {
	threads *threads
	last    ending // of the task that C has yet to hear has ended
	woken   chan struct{}
	locals  map[*localKey]localValue
	opened  []*localKey
}

// reside is a worker's life in Go. It enters once and stays, even while C tasks run beneath it:
// the runtime can preempt, profile and report faults only on a thread that has a Go frame.
// The caller has locked the thread. started, if not nil, is called once the start hook has passed.
func (t *threads) reside(started func()) syscall.Errno {
	initDone.Store(true)

	w := &worker{threads: t, woken: make(chan struct{}, 1)}
	self := tasks.put(w)
	defer tasks.take(self)
	defer cDepart()
	if result := cArrive(self); result != 0 {
		return result
	}
	allowPreemption()
	defer t.root.raceEnd()
	defer w.closeLocals()

	if !w.start() {
		return syscall.ECANCELED
	}
	t.root.raceEnd()
	if started != nil {
		started()
	}
	for !surviveGoexit(w.serve) {
	}
	raceAcquire(&t.raceClosing)
	w.closeLocals()
	if t.onStop != nil {
		w.runHook(t.onStop)
	}
	return 0
}

func (w *worker) start() bool {
	t := w.threads
	if t.onStart == nil {
		return true
	}
	err := ErrGoexit
	surviveGoexit(func() { err = protect(t.onStart) })
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.startErr == nil {
			t.startErr = err
		}
	}
	return err == nil
}

func (w *worker) runHook(hook func()) {
	surviveGoexit(func() {
		defer w.threads.catchPanic()
		hook()
	})
}

func (w *worker) serve() {
	setProfLabels(nil) // they carry over from the last thread that had this runtime record
	for !w.serveUntilPanic() {
	}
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

// catchPanic must be deferred directly.
func (t *threads) catchPanic() {
	if value := recover(); value != nil {
		t.report(panicError(value))
	}
}

// report handles a panic that has no waiter.
func (t *threads) report(p *PanicError) {
	if t.onPanic == nil {
		crash(p)
	}
	defer t.root.raceEnd()
	t.onPanic(p)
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
