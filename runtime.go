//go:build cgo

package tpool

import (
	"context"
	"iter"
	"math"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file deals with how the Go runtime treats threads that C made. The runtime's source marks
// each function linked below as one that it will not remove or change (go.dev/issue/67401).

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

//go:linkname nanotime runtime.nanotime
func nanotime() int64

//go:linkname getm runtime.getm
func getm() unsafe.Pointer

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

//go:linkname profLabels runtime/pprof.runtime_getProfLabel
func profLabels() unsafe.Pointer

//go:linkname setProfLabels runtime/pprof.runtime_setProfLabel
func setProfLabels(labels unsafe.Pointer)

// sleepWithoutP is futex(2) for a worker. One that slept in C would keep its P until sysmon took it
// back, up to 10 ms later, while the worker that it has just woken waits for a P.
// It returns how long it waited to get one again.
func sleepWithoutP(word *uint32, expected uint32, timeout time.Duration) time.Duration {
	var limit *unix.Timespec
	if timeout != math.MaxInt64 {
		timespec := unix.NsecToTimespec(int64(timeout))
		limit = &timespec
	}
	woke := blockOnFutex(word, expected, limit)
	return time.Duration(nanotime() - woke)
}

//go:nosplit
//go:norace
//go:nocheckptr
func blockOnFutex(word *uint32, expected uint32, timeout *unix.Timespec) (woke int64) {
	const futexWaitPrivate = 128
	entersyscallblock()
	// The caller looks at the word again whatever the result.
	_, _, _ = syscall.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWaitPrivate,
		uintptr(expected), uintptr(unsafe.Pointer(timeout)), 0, 0)
	woke = nanotime()
	exitsyscall()
	return woke
}

// allowPreemption clears a flag that the runtime may have left in this thread's record. A preemption
// signal that lands on a thread with no Go frame is dropped but stays marked as pending, no other
// is ever sent, and the record passes to the next C thread. Any SIGURG clears the mark.
func allowPreemption() {
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGURG) // cannot fail for the caller itself
}

// lockThreadOnce leaves the LockOSThread count at one, whatever tasks have done to it. While it is
// above zero the runtime clones no new thread from this one, whose namespaces a task may change.
func lockThreadOnce() {
	runtime.LockOSThread()
	for range threadRecord()[lockCountIndex()] - 1 {
		runtime.UnlockOSThread()
	}
}

// threadRecord is the start of the runtime's record of this thread, which is larger than this.
//
//go:nocheckptr
func threadRecord() *[256]uint32 { return (*[256]uint32)(getm()) }

// lockCountIndex finds the count in that record, as the word that follows a run of locks and
// unlocks. The runtime offers no way to ask, and an offset would change between releases.
var lockCountIndex = sync.OnceValue(func() int {
	const probe = 1021 // far more than any other word moves by, there and back
	before := *threadRecord()
	for range probe {
		runtime.LockOSThread()
	}
	during := *threadRecord()
	for range probe {
		runtime.UnlockOSThread()
	}
	for i, after := range *threadRecord() {
		if after == before[i] && during[i] == before[i]+probe {
			return i
		}
	}
	panic("tpool: this Go runtime keeps its LockOSThread count where it cannot be found")
})

// surviveGoexit reports whether fn returned. Goexit is fatal on a thread that C made, so fn runs on
// a coroutine, which on Goexit yields from its last deferred call and is never resumed. A switch is
// fatal too unless the LockOSThread count is what it was when the coroutine was made.
func surviveGoexit(fn func()) (returned bool) {
	lockThreadOnce()
	next, _ := iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if value := recover(); value != nil {
				crash(panicError(value))
			}
			lockThreadOnce()
			if !returned {
				yield(struct{}{})
			}
		}()
		fn()
		returned = true
	})
	next()
	return returned
}

// crash ends the program as an unrecovered panic does. It panics on a new goroutine because this
// one's coroutine would catch that.
func crash(p *PanicError) {
	go func() { panic(p.Error() + "\n\n" + string(p.Stack)) }()
	select {}
}

// crashOnPanic must be deferred directly.
func crashOnPanic() {
	if value := recover(); value != nil {
		crash(panicError(value))
	}
}

// initDone is set by the first worker to reach Go, which the runtime allows only after every
// package is initialized.
var initDone atomic.Bool

// inInit reports whether the caller runs in package initialization, where a wait for a task would hang.
func inInit() bool { return !initDone.Load() && initIsOnStack() }

func initIsOnStack() bool {
	var pcs [64]uintptr
	for skip := 0; ; skip += len(pcs) {
		n := runtime.Callers(skip, pcs[:])
		for _, pc := range pcs[:n] {
			if strings.HasPrefix(runtime.FuncForPC(pc-1).Name(), "runtime.doInit") {
				return true
			}
		}
		if n < len(pcs) {
			return false
		}
	}
}

// adoptLabels gives the goroutine ctx's pprof labels, and returns its own for setProfLabels.
func adoptLabels(ctx context.Context) unsafe.Pointer {
	own := profLabels()
	pprof.SetGoroutineLabels(ctx)
	return own
}

func hasLabels(ctx context.Context) (found bool) {
	pprof.ForLabels(ctx, func(string, string) bool {
		found = true
		return false
	})
	return found
}
