//go:build cgo

package tpool

import (
	"errors"
	"fmt"
	"syscall"
)

var (
	// ErrClosed refuses a submit to an executor that is closing. It also answers the waiter of a
	// task that an expired Shutdown cancelled.
	ErrClosed = errors.New("tpool: executor is closed")
	// ErrFull refuses a submit that would have to wait for room.
	ErrFull = errors.New("tpool: queue is full")
	// ErrDeadlock answers a wait that could never end, with no side effect: Wait, Close or Shutdown from
	// a task of that executor or of a view below it; a wait for another's unstarted task on the serial
	// executor that one occupies; and one wait without a deadline in a cycle of waits. That is a Do or
	// a wait for a future or group if the cycle has one, and else a submit, Wait or Close.
	ErrDeadlock = errors.New("tpool: the call would wait for itself")
	// ErrGoexit tells a waiter that its task called runtime.Goexit, as t.FailNow does.
	ErrGoexit = errors.New("tpool: task called runtime.Goexit")
	// ErrInit answers a wait during package initialization, when Go runs nothing on threads made by C.
	ErrInit = errors.New("tpool: cannot wait for tasks during package initialization")
	// ErrNoExecutor answers Local.Get on a thread that belongs to no executor, and in a task of an AnyThread pool.
	ErrNoExecutor = errors.New("tpool: not on a thread of an executor")
)

// errNotStarted passes from a task that was cancelled to the code that words that for its waiter.
var errNotStarted = errors.New("tpool: task was cancelled")

func errorOf(result syscall.Errno) error {
	switch result {
	case 0:
		return nil
	case syscall.EAGAIN, syscall.EBUSY:
		return ErrFull
	case syscall.ESHUTDOWN:
		return ErrClosed
	case syscall.EDEADLK:
		return ErrDeadlock
	case syscall.EPERM:
		return fmt.Errorf("tpool: the default pool is shared, and cannot be closed: %w", result)
	default:
		return fmt.Errorf("tpool: %w", result)
	}
}

func errNil(name string) error { return fmt.Errorf("tpool: %s is nil", name) }

func errAnyThread(what string) error {
	return fmt.Errorf("tpool: %s needs threads of the pool's own, and an AnyThread pool runs tasks on any", what)
}

func checkRange(name string, value, lowest, highest int) error {
	if value < lowest || value > highest {
		return fmt.Errorf("tpool: %s is %d, outside %d to %d", name, value, lowest, highest)
	}
	return nil
}
